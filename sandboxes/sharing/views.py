"""A sandbox's Access tab, and a member's request to start it."""

from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from sandboxes.access import find_sandbox, require_control
from sandboxes.locks import locked
from sandboxes.sharing.actions import ask_to_start, set_access
from sandboxes.sharing.forms import SharingForm
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    if request.method == "POST":
        require_control(actor, found)
        with locked(found.id) as sandbox_now:
            if changes := submitted(request, SharingForm, sandbox=sandbox_now).changes():
                set_access(actor=actor, sandbox=sandbox_now, **changes)
        messages.success(request, "Saved.")
        return stay(request, "access", actor.workspace.name, found.id)

    context = {
        "sandbox": found,
        "tab": "access",
        "form": SharingForm(sandbox=found),
        "only": list(found.sharing.members.all()),
        "ssh": f"ssh -p {settings.SSH_PORT} {found}.{actor.workspace}@{urlsplit(settings.PUBLIC_URL).hostname}",
    }
    return render_page(request, "sandboxes/sharing/access.html", context)


@require_POST
@workspace_page
def ask(request: PageRequest, sandbox: str) -> HttpResponse:
    found = ask_to_start(actor=request.actor, sandbox=find_sandbox(request.actor, sandbox))
    return stay(request, "sandbox", request.actor.workspace.name, found.id)
