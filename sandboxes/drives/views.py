"""The Drives page, and each drive's own."""

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing import clock
from billing.metering import meters
from billing.prices.lists import price_list_at
from sandboxes.access import visible_sandboxes
from sandboxes.drives.access import find_drive, visible_drives
from sandboxes.drives.actions import delete_drive, get_or_create_drive, grow_drive
from sandboxes.drives.forms import GrowDriveForm, NewDriveForm
from sandboxes.drives.overview import overview_of
from sandboxes.hosts.placement import regions
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, go_to, paged, render_page, stay, workspace_page


@workspace_page
def show_all(request: PageRequest) -> HttpResponse:
    actor = request.actor
    if request.method == "POST":
        actor.require(Ability.MANAGE_SANDBOXES)
        drive, is_new = get_or_create_drive(actor=actor, **submitted(request, NewDriveForm).cleaned_data)
        messages.success(
            request, f"The drive {drive} is created." if is_new else f"The drive {drive} exists already."
        )
        return go_to(request, "drive", actor.workspace.name, drive.id)

    page = paged(request, visible_drives(actor))
    context = {
        "form": NewDriveForm(),
        "page": page,
        "rows": overview_of(actor, page.rows),
        "regions": regions(),
        "prices": price_list_at(clock.now()),
    }
    return render_page(request, "sandboxes/drives/drives.html", context)


@workspace_page
def show(request: PageRequest, drive: str) -> HttpResponse:
    actor, found = request.actor, find_drive(request.actor, drive)
    if request.method == "POST":
        delete_drive(actor=actor, drive=found)
        messages.success(request, f"The drive {found} is deleted.")
        return go_to(request, "drives", actor.workspace.name)

    context = {
        "drive": found,
        "form": GrowDriveForm(initial={"size_gib": found.size_gib}),
        "overview": overview_of(actor, [found])[0],
        "monthly": meters.monthly_cost(found.used_bytes),
        "page": paged(
            request,
            found.attachments.filter(run__sandbox__in=visible_sandboxes(actor)).select_related(
                "run__sandbox"
            ),
        ),
    }
    return render_page(request, "sandboxes/drives/drive.html", context)


@require_POST
@workspace_page
def grow(request: PageRequest, drive: str) -> HttpResponse:
    actor, found = request.actor, find_drive(request.actor, drive)
    found = grow_drive(actor=actor, drive=found, **submitted(request, GrowDriveForm).cleaned_data)
    messages.success(request, f"{found} holds up to {found.size_gib:,} GiB from its next writer's start.")
    return stay(request, "drive", actor.workspace.name, found.id)
