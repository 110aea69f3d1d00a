"""The Snapshots page."""

from django.http import HttpResponse

from billing import clock
from billing.metering import meters
from billing.prices.lists import price_list_at
from common.paging import page_of
from sandboxes.snapshots.access import find_snapshot, visible_snapshots
from sandboxes.snapshots.actions import delete_snapshot
from workspaces.web.pages import PageRequest, render_page, stay, workspace_page

PAGE_ROWS = 50


@workspace_page
def show_all(request: PageRequest) -> HttpResponse:
    actor = request.actor
    if request.method == "POST":
        delete_snapshot(actor=actor, snapshot=find_snapshot(actor, request.POST.get("delete", "")))
        return stay(request, "snapshots", actor.workspace.name)

    page = page_of(visible_snapshots(actor), request.GET.get("cursor"), PAGE_ROWS)
    charged = meters.charged_for(snapshot.id for snapshot in page.rows)
    rows = [(snapshot, charged[snapshot.id]["storage"]) for snapshot in page.rows]
    return render_page(
        request,
        "sandboxes/snapshots/snapshots.html",
        {"page": page, "rows": rows, "prices": price_list_at(clock.now())},
    )
