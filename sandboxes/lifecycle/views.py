"""The Sandboxes page, and the Start, Stop and Delete buttons."""

from django.contrib import messages
from django.db.models import Count, Q, QuerySet
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing.credit.forecast import credit_forecast
from common.errors import ApiError
from sandboxes.access import find_sandbox, listed_sandboxes
from sandboxes.lifecycle.forms import ACTIONS, STATE_FILTERS, SandboxActionForm, SandboxFilterForm
from sandboxes.models import Sandbox
from workspaces.auth.roles import Ability
from workspaces.web.forms import query_values, submitted
from workspaces.web.pages import PageRequest, paged, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    actor = request.actor
    matching = listed_sandboxes(actor)
    filters = query_values(request, SandboxFilterForm)
    state, search = filters["state"] or "all", filters["q"]

    counts = totals = _count_by_state(matching)
    if search:
        matching = matching.filter(
            Q(name__icontains=search) | Q(creator_email__icontains=search) | Q(size__name__icontains=search)
        )
        counts = _count_by_state(matching)

    # Few workspaces ever have a sandbox that waits for a drive.
    tabs = [name for name in STATE_FILTERS if name != "waiting" or totals[name] or name == state]
    context = {
        "form": SandboxFilterForm(initial=filters),
        "page": paged(request, matching.filter(STATE_FILTERS[state])),
        "tabs": [(name, counts.get(name)) for name in tabs],
        "totals": totals,
        "state": state,
        "search": search,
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


def _count_by_state(sandboxes: QuerySet[Sandbox]) -> dict[str, int]:
    """Deleted sandboxes are not counted, since their number only grows."""
    counts = {name: Count("pk", filter=match) for name, match in STATE_FILTERS.items() if name != "deleted"}
    return sandboxes.filter(STATE_FILTERS["all"]).aggregate(**counts)
