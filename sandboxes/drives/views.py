"""The Drives and Snapshots pages, and a sandbox's Storage tab."""

from django.contrib import messages
from django.http import HttpResponse

from billing import clock
from billing.metering import meters
from billing.prices.lists import current_prices, price_list_at
from common.paging import page_of
from sandboxes.access import find_sandbox
from sandboxes.drives.actions import delete_drive, get_or_create_drive
from sandboxes.drives.overview import overview_of
from sandboxes.hosts.placement import regions
from sandboxes.persistence.actions import bill_once_persistent, make_persistent
from sandboxes.snapshots.actions import delete_snapshot, save_snapshot
from sandboxes.storage.access import find_drive, find_snapshot, visible_drives, visible_snapshots
from workspaces.web.pages import PageRequest, go_to, render_page, stay, workspace_page

PAGE_ROWS = 50


@workspace_page
def drives(request: PageRequest) -> HttpResponse:
    actor, form = request.actor, request.POST
    if request.method == "POST":
        drive, is_new = get_or_create_drive(
            actor=actor,
            name=form.get("name", ""),
            size_gib=form.get("size") or None,
            region=form.get("region"),
        )
        messages.success(
            request, f"The drive {drive} is created." if is_new else f"The drive {drive} exists already."
        )
        return go_to(request, "drive", actor.workspace.name, drive.id)

    page = page_of(visible_drives(actor), request.GET.get("cursor"), PAGE_ROWS)
    context = {
        "page": page,
        "rows": overview_of(page.rows),
        "regions": regions(),
        "prices": price_list_at(clock.now()),
    }
    return render_page(request, "sandboxes/drives/drives.html", context)


@workspace_page
def drive(request: PageRequest, drive: str) -> HttpResponse:
    actor, found = request.actor, find_drive(request.actor, drive)
    if request.method == "POST":
        delete_drive(actor=actor, drive=found)
        messages.success(request, f"The drive {found} is deleted.")
        return go_to(request, "drives", actor.workspace.name)

    context = {
        "drive": found,
        "overview": overview_of([found])[0],
        "monthly": meters.monthly_cost(found.used_bytes),
        "page": page_of(
            found.attachments.select_related("run__sandbox"), request.GET.get("cursor"), PAGE_ROWS
        ),
    }
    return render_page(request, "sandboxes/drives/drive.html", context)


@workspace_page
def snapshots(request: PageRequest) -> HttpResponse:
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


@workspace_page
def of_sandbox(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    if request.method == "POST":
        if "persist" in request.POST:
            make_persistent(actor=actor, sandbox=found)
            messages.success(request, f"{found} is persistent.")
        else:
            snapshot = save_snapshot(actor=actor, sandbox=found, name=request.POST.get("name", ""))
            messages.success(request, f"Saved as {snapshot}. It is on the Snapshots page.")
        return stay(request, "storage", actor.workspace.name, found.id)

    context = {
        "sandbox": found,
        "tab": "storage",
        "mounts": found.mounts.select_related("drive"),
        "persistent_bill": bill_once_persistent(found),
        "price": current_prices().get(found.size.name),
        "prices": price_list_at(clock.now()),
    }
    return render_page(request, "sandboxes/persistence/storage.html", context)
