"""The Extend buttons."""

from django.contrib import messages
from django.http import HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_POST

from sandboxes.access import find_sandbox, require_control
from sandboxes.expiry.actions import extend_sandbox
from sandboxes.expiry.forms import ExtendForm
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, stay, workspace_page


@require_POST
@workspace_page
def extend(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    require_control(actor, found)
    found = extend_sandbox(actor=actor, sandbox=found, **submitted(request, ExtendForm).cleaned_data)
    messages.success(
        request, f"{found} now expires on {timezone.localtime(found.expires_at):%-d %B at %H:%M %Z}."
    )
    return stay(request, "sandbox", actor.workspace.name, found.id)
