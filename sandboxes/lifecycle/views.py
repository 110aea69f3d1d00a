"""The Sandboxes page, and the buttons that every page has for a sandbox."""

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing.credit.forecast import credit_forecast
from common.errors import ApiError, quoted, refuse_unknown
from sandboxes.access import find_sandbox, listed_sandboxes
from sandboxes.lifecycle.actions import delete_sandbox, start_sandbox, stop_sandbox
from sandboxes.models import GONE, State
from workspaces.auth.roles import Ability
from workspaces.web.pages import PageRequest, paged, render_page, stay, workspace_page

PAGE_ROWS = 50

_FILTERS = {
    "all": ~Q(state__in=GONE),
    "running": Q(state__in=[State.STARTING, State.RUNNING, State.STOPPING]),
    "stopped": Q(state__in=[State.STOPPED, State.FAILED]),
    "deleted": Q(state__in=GONE),
}
_ACTIONS = {"start": start_sandbox, "stop": stop_sandbox, "delete": delete_sandbox}


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    actor = request.actor
    sandboxes = listed_sandboxes(actor)
    refuse_unknown(request.GET, ("state", "q", "cursor"), "parameter")
    counted = {name: Count("pk", filter=_FILTERS[name]) for name in ("all", "running", "stopped")}
    counts = sandboxes.exclude(state__in=GONE).aggregate(**counted)

    if (chosen := request.GET.get("state") or "all") not in _FILTERS:
        raise ApiError("invalid", f"`state` is one of {', '.join(_FILTERS)}, and not {quoted(chosen)}.")
    if search := request.GET.get("q", "").replace("\0", "").strip():
        named = (
            Q(name__icontains=search) | Q(creator_email__icontains=search) | Q(size__name__icontains=search)
        )
        sandboxes = sandboxes.filter(named)

    context = {
        "page": paged(request, sandboxes.filter(_FILTERS[chosen])),
        "filters": [(name, counts.get(name)) for name in _FILTERS],
        "counts": counts,
        "chosen": chosen,
        "search": search,
        "forecast": credit_forecast(actor) if actor.can(Ability.SEE_MONEY) else None,
    }
    return render_page(request, "sandboxes/lifecycle/list.html", context)


@require_POST
@workspace_page
def act(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_SANDBOXES)
    action, references = _ACTIONS.get(request.POST.get("action", "")), request.POST.getlist("sandbox")
    if action is None or not 0 < len(references) <= PAGE_ROWS:
        raise ApiError(
            "invalid", f"Choose 1 to {PAGE_ROWS} sandboxes, and whether to start, stop or delete them."
        )

    errors: dict[str, None] = {}
    for reference in references:
        try:
            # Several go on side by side in the worker, and the page shows each as it gets there.
            action(actor=actor, sandbox=find_sandbox(actor, reference), wait=len(references) == 1)
        except ApiError as error:
            errors[error.message] = None

    for message in errors:
        messages.error(request, message)
    return stay(request, "sandboxes", actor.workspace.name)
