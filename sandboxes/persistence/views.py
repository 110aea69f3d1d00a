"""A sandbox's Storage tab."""

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from billing import clock
from billing.prices.lists import current_prices, price_list_at
from sandboxes.access import find_sandbox
from sandboxes.persistence.actions import bill_once_persistent, make_persistent
from sandboxes.snapshots.forms import NewSnapshotForm
from workspaces.web.pages import PageRequest, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found = find_sandbox(request.actor, sandbox)
    context = {
        "sandbox": found,
        "tab": "storage",
        "form": NewSnapshotForm(),
        "mounts": found.mounts.select_related("drive"),
        "persistent_bill": bill_once_persistent(found),
        "price": current_prices().get(found.size.name),
        "prices": price_list_at(clock.now()),
    }
    return render_page(request, "sandboxes/persistence/storage.html", context)


@require_POST
@workspace_page
def persist(request: PageRequest, sandbox: str) -> HttpResponse:
    found = make_persistent(actor=request.actor, sandbox=find_sandbox(request.actor, sandbox))
    messages.success(request, f"{found} is persistent.")
    return stay(request, "storage", request.actor.workspace.name, found.id)
