"""The Hosts tab, and the log of what operators did."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse

from common.errors import ApiError
from portal.operations.access import OperatorRequest, operator_page
from sandboxes.fleet.actions import drain_host, find_host, invite_host, revoke_host
from sandboxes.hosts.placement import capacities_of
from sandboxes.models import Host
from workspaces.models import AuditEvent
from workspaces.web.pages import paged, render_page, stay


@operator_page
def show(request: OperatorRequest) -> HttpResponse:
    if (action := request.POST.get("action")) in ("drain", "stop", "resume", "revoke"):
        host = find_host(request.POST.get("name", ""))
        if action != "revoke":
            drain_host(
                operator=request.operator, host=host, draining=action != "resume", stop=action == "stop"
            )
        elif not revoke_host(operator=request.operator, host=host):
            messages.warning(
                request, f"{host} did not answer, and accepts its old secret until it joins again."
            )
        return stay(request, "operations")

    context: dict[str, Any] = {"tab": "hosts"}
    if request.method == "POST":
        try:
            context["command"] = invite_host(operator=request.operator, name=request.POST.get("name", ""))
        except ApiError as error:
            context["error"] = error

    capacities = capacities_of(list(Host.objects.order_by("name")))
    totals = {
        "online": sum(not capacity.host.is_silent for capacity in capacities),
        **{
            name: sum(getattr(capacity, name) for capacity in capacities)
            for name in ("runs", "used_vcpus", "used_memory_gb")
        },
    }
    context |= {"rooms": capacities, "totals": totals}
    return render_page(request, "operations/hosts.html", context, partials=("new-host",))


@operator_page
def log(request: OperatorRequest) -> HttpResponse:
    events = AuditEvent.objects.filter(by_operator=True).select_related("workspace")
    return render_page(request, "operations/log.html", {"tab": "log", "page": paged(request, events, 100)})
