"""The Sandboxes page, and the Start, Pause, Stop and Delete buttons."""

import contextlib

from django.contrib import messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing.credit.forecast import credit_forecast
from common.errors import ApiError
from common.labels import having_labels
from sandboxes.access import find_sandbox, listed_sandboxes
from sandboxes.developers.limits import own_standing
from sandboxes.lifecycle.forms import (
    ACTIONS,
    STATE_FILTERS,
    SandboxActionForm,
    SandboxFilterForm,
    parse_period,
)
from sandboxes.lifecycle.listing import DEFAULT_SORT, matching, running_between, sorted_page
from sandboxes.models import Sandbox
from workspaces.auth.roles import Ability
from workspaces.models import Role
from workspaces.web.forms import query_values, submitted
from workspaces.web.pages import PAGE_ROWS, PageRequest, cursor_of, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    actor = request.actor
    sandboxes = listed_sandboxes(actor)
    filters = query_values(request, SandboxFilterForm)
    state, sort = filters["state"] or "all", filters["sort"] or DEFAULT_SORT
    during = filters["during"] and parse_period(filters["during"])

    counts = totals = _count_by_state(sandboxes)
    labels = [filters["label"]] if filters["label"] else []
    if is_filtered := any(filters[name] for name in ("q", "label", "person", "during")):
        wanted = matching(actor, labels=labels, person=filters["person"]) & _containing(filters["q"])
        sandboxes = sandboxes.filter(wanted, running_between(*during) if during else Q())
        counts = _count_by_state(sandboxes)
    # What ran at some time may well be deleted by now.
    if during and state == "all":
        counts = counts | {"all": 0}
    else:
        sandboxes = sandboxes.filter(STATE_FILTERS[state])

    # Many workspaces never have a sandbox in these states.
    tabs = [
        name for name in STATE_FILTERS if name not in ("waiting", "paused") or totals[name] or name == state
    ]
    context = {
        "form": SandboxFilterForm(initial=filters),
        "page": sorted_page(actor, sandboxes, sort, cursor_of(request), PAGE_ROWS),
        "tabs": [(name, counts.get(name)) for name in tabs],
        "totals": totals,
        "state": state,
        "filters": filters,
        "is_filtered": is_filtered,
        "during": during,
        "sort": sort,
        "standing": own_standing(actor) if actor.role == Role.DEVELOPER else None,
        "forecast": credit_forecast(actor) if actor.can(Ability.SEE_MONEY) else None,
    }
    return render_page(request, "sandboxes/lifecycle/list.html", context)


@require_POST
@workspace_page
def act(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_SANDBOXES)
    values = submitted(request, SandboxActionForm).cleaned_data
    action, references = ACTIONS[values["action"]], values["sandbox"]

    # One sandbox's error does not hold up the others.
    errors: dict[str, None] = {}
    for reference in references:
        try:
            # The workers handle several sandboxes in parallel, and the page shows the progress of each.
            action(actor=actor, sandbox=find_sandbox(actor, reference), wait=len(references) == 1)
        except ApiError as error:
            errors[error.page_message] = None

    for message in errors:
        messages.error(request, message)
    return stay(request, "sandboxes", actor.workspace.name)


def _containing(search: str) -> Q:
    with contextlib.suppress(ApiError):
        return having_labels([search])
    columns = ("name", "creator_email", "size__name") if search else ()
    return Q(*((f"{column}__icontains", search) for column in columns), _connector=Q.OR)


def _count_by_state(sandboxes: QuerySet[Sandbox]) -> dict[str, int]:
    """Deleted sandboxes are not counted, since their number only grows."""
    counts = {name: Count("pk", filter=match) for name, match in STATE_FILTERS.items() if name != "deleted"}
    return sandboxes.filter(STATE_FILTERS["all"]).aggregate(**counts)
