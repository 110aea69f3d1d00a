"""The Hosts tab, and the log of what operators did."""

from django.http import HttpResponse

from portal.operations.access import OperatorRequest, operator_page
from sandboxes.hosts.placement import rooms_on
from sandboxes.models import Host
from workspaces.models import AuditEvent
from workspaces.pages.frame import render_page
from workspaces.paging import page_of


@operator_page
def show(request: OperatorRequest) -> HttpResponse:
    rooms = rooms_on(list(Host.objects.order_by("name")))
    totals = {
        "online": sum(not room.host.is_silent for room in rooms),
        **{
            name: sum(getattr(room, name) for room in rooms)
            for name in ("runs", "used_vcpus", "used_memory_gb")
        },
    }
    return render_page(request, "operations/hosts.html", {"tab": "hosts", "rooms": rooms, "totals": totals})


@operator_page
def log(request: OperatorRequest) -> HttpResponse:
    events = AuditEvent.objects.filter(by_operator=True).select_related("workspace")
    return render_page(
        request, "operations/log.html", {"tab": "log", "page": page_of(events, request.GET.get("cursor"))}
    )
