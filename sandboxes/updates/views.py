"""A sandbox's Settings tab."""

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from sandboxes.access import find_sandbox, require_control
from sandboxes.expiry.forms import ExtendForm
from sandboxes.locks import locked
from sandboxes.updates.actions import Changes, update_sandbox
from sandboxes.updates.forms import ResizeForm, SettingsForm
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, go_to, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    require_control(actor, found)
    if request.method != "POST":
        forms = {
            "form": SettingsForm(actor=actor, sandbox=found),
            "extend_form": ExtendForm(initial={"by": "1h"}),
        }
        return render_page(
            request, "sandboxes/updates/settings.html", {"sandbox": found, "tab": "settings", **forms}
        )

    with locked(found.id) as current:
        changes = submitted(request, SettingsForm, actor=actor, sandbox=current).changes()
        update_sandbox(actor=actor, sandbox=current, changes=changes)
    messages.success(request, "Saved.")
    return go_to(request, "sandbox_settings", actor.workspace.name, found.id)


@require_POST
@workspace_page
def resize(request: PageRequest, sandbox: str) -> HttpResponse:
    """The Overview page's button for a sandbox that is larger than it needs to be."""
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    require_control(actor, found)
    found = update_sandbox(
        actor=actor, sandbox=found, changes=Changes(**submitted(request, ResizeForm).cleaned_data)
    )
    messages.success(request, f"{found} has the size {found.size} from its next start.")
    return stay(request, "sandbox_settings", actor.workspace.name, found.id)
