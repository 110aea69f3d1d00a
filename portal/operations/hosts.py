"""The Hosts tab, and the log of what operators did."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from portal.operations.access import OperatorRequest, operator_page
from portal.operations.forms import HostActionForm, NewHostForm
from sandboxes.fleet.actions import drain_host, invite_host, revoke_host
from sandboxes.hosts.placement import capacities_of
from sandboxes.lifecycle.memory import warning_about_frozen
from sandboxes.models import Host
from workspaces.models import AuditEvent
from workspaces.web.forms import submitted
from workspaces.web.pages import paged, render_page, stay


@operator_page
def show(request: OperatorRequest) -> HttpResponse:
    context: dict[str, Any] = {"tab": "hosts", "form": NewHostForm()}
    if request.method == "POST":
        name = submitted(request, NewHostForm).cleaned_data["name"]
        context["command"] = invite_host(operator=request.operator, name=name)

    capacities = capacities_of(list(Host.objects.order_by("name")))
    totals = {
        "online": sum(not capacity.host.is_silent for capacity in capacities),
        **{
            name: sum(getattr(capacity, name) for capacity in capacities)
            for name in ("runs", "used_vcpus", "used_memory_gb")
        },
    }
    context |= {"capacities": capacities, "totals": totals}
    return render_page(request, "operations/hosts.html", context, partials=("join-command",))


@require_POST
@operator_page
def act(request: OperatorRequest) -> HttpResponse:
    values = submitted(request, HostActionForm).cleaned_data
    host, action = values["host"], values["action"]
    if action != "revoke":
        drain_host(operator=request.operator, host=host, draining=action != "resume", stop=action == "stop")
        if action != "resume" and (warning := warning_about_frozen(host)):
            messages.warning(request, warning)
    elif not revoke_host(operator=request.operator, host=host):
        messages.warning(request, f"{host} did not answer, and accepts its old secret until it joins again.")
    return stay(request, "operations")


@operator_page
def log(request: OperatorRequest) -> HttpResponse:
    events = AuditEvent.objects.filter(by_operator=True).select_related("workspace")
    return render_page(request, "operations/log.html", {"tab": "log", "page": paged(request, events, 100)})
