"""A sandbox's Storage tab."""

from django.contrib import messages
from django.http import HttpResponse

from billing import clock
from billing.prices.lists import current_prices, price_list_at
from sandboxes.access import find_sandbox
from sandboxes.persistence.actions import bill_once_persistent, make_persistent
from sandboxes.snapshots.actions import save_snapshot
from workspaces.web.pages import PageRequest, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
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
