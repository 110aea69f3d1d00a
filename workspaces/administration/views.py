"""The Workspace page's Settings tab."""

from allauth.mfa.models import Authenticator
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from workspaces.administration import actions
from workspaces.administration.forms import CloseWorkspaceForm, WorkspaceForm
from workspaces.auth.roles import Ability
from workspaces.members.actions import locked_actor, visible_members
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, go_to, render_page, workspace_page

SHOWN_PEOPLE = 20


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.OWN_WORKSPACE)
    if request.method == "POST":
        with transaction.atomic():
            actor = locked_actor(actor)
            edits = submitted(request, WorkspaceForm, workspace=actor.workspace).edits()
            workspace = actions.change_workspace(actor=actor, **edits)
        messages.success(request, "Saved.")
        return go_to(request, "workspace_settings", workspace.name)

    without = (
        visible_members(actor).exclude(user__in=Authenticator.objects.values("user")).order_by("user__email")
    )
    context = {
        "tab": "settings",
        "form": WorkspaceForm(workspace=actor.workspace),
        "close_form": CloseWorkspaceForm(),
        "without_second_factor": without[:SHOWN_PEOPLE],
        "count_without": without.count(),
    }
    return render_page(request, "workspaces/administration/settings.html", context)


@require_POST
@workspace_page
def close(request: PageRequest) -> HttpResponse:
    request.actor.require(Ability.OWN_WORKSPACE)
    workspace = actions.close_workspace(
        actor=request.actor, **submitted(request, CloseWorkspaceForm).cleaned_data
    )
    return go_to(request, "statements", workspace.name)
