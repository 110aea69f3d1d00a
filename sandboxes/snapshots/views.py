"""The Snapshots page."""

from django.http import HttpResponse

from billing import clock
from billing.metering import meters
from billing.prices.lists import price_list_at
from sandboxes.snapshots.access import find_snapshot, visible_snapshots
from sandboxes.snapshots.actions import delete_snapshot
from workspaces.web.pages import PageRequest, paged, render_page, stay, workspace_page


@workspace_page
def show_all(request: PageRequest) -> HttpResponse:
    actor = request.actor
    if request.method == "POST":
        delete_snapshot(actor=actor, snapshot=find_snapshot(actor, request.POST.get("delete", "")))
        return stay(request, "snapshots", actor.workspace.name)

    page = paged(request, visible_snapshots(actor))
    charged = meters.charged_for(snapshot.id for snapshot in page.rows)
    rows = [(snapshot, charged[snapshot.id]["storage"]) for snapshot in page.rows]
    return render_page(
        request,
        "sandboxes/snapshots/snapshots.html",
        {"page": page, "rows": rows, "prices": price_list_at(clock.now())},
    )
