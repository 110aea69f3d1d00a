"""The Snapshots page, and saving and deleting a snapshot."""

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing import clock
from billing.metering import meters
from billing.prices.lists import price_list_at
from sandboxes.access import find_sandbox, require_control
from sandboxes.snapshots.access import find_snapshot, visible_snapshots
from sandboxes.snapshots.actions import delete_snapshot, save_snapshot
from sandboxes.snapshots.forms import NewSnapshotForm
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, paged, render_page, stay, workspace_page
from workspaces.web.submissions import submission_key


@workspace_page
def show_all(request: PageRequest) -> HttpResponse:
    page = paged(request, visible_snapshots(request.actor))
    charged = meters.charged_for(snapshot.id for snapshot in page.rows)
    rows = [(snapshot, charged[snapshot.id]["storage"]) for snapshot in page.rows]
    return render_page(
        request,
        "sandboxes/snapshots/snapshots.html",
        {"page": page, "rows": rows, "prices": price_list_at(clock.now())},
    )


@require_POST
@workspace_page
def save(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    require_control(actor, found)
    values = submitted(request, NewSnapshotForm).cleaned_data

    snapshot = save_snapshot(actor=actor, sandbox=found, idempotency_key=submission_key(request), **values)
    messages.success(request, f"Saved as {snapshot}. The Snapshots page lists it.")
    return stay(request, "storage", actor.workspace.name, found.id)


@require_POST
@workspace_page
def delete(request: PageRequest, snapshot: str) -> HttpResponse:
    delete_snapshot(actor=request.actor, snapshot=find_snapshot(request.actor, snapshot))
    return stay(request, "snapshots", request.actor.workspace.name)
