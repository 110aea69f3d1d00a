"""The Account page's Profile tab, and the pages that create and leave a workspace."""

from allauth.mfa.models import Authenticator
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from workspaces.accounts.actions import set_time_zone
from workspaces.accounts.forms import NewWorkspaceForm, TimeZoneForm
from workspaces.accounts.workspaces import create_own_workspace
from workspaces.auth.actors import memberships_of
from workspaces.members.actions import leave_workspace
from workspaces.models import User
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, go_to, render_page, signed_in, workspace_page


@signed_in
def show(request: PageRequest) -> HttpResponse:
    if request.method == "POST":
        return _save_time_zone(request)

    factors = Authenticator.objects.filter(user=request.user).order_by("created_at")
    context = {
        "tab": "profile",
        "has_app": any(factor.type == Authenticator.Type.TOTP for factor in factors),
        "passkeys": [factor for factor in factors if factor.type == Authenticator.Type.WEBAUTHN],
        "form": TimeZoneForm(user=request.user),
        "own_memberships": memberships_of(request.user),
    }
    return render_page(request, "workspaces/accounts/profile.html", context)


@transaction.atomic
def _save_time_zone(request: PageRequest) -> HttpResponse:
    user = User.objects.select_for_update(no_key=True).get(pk=request.user.pk)
    if zone := submitted(request, TimeZoneForm, user=user).edits().get("time_zone"):
        set_time_zone(user=user, zone=zone)
    messages.success(request, f"Times are now shown for {user.time_zone}.")
    return go_to(request, "account")


@signed_in
def new_workspace(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        return render_page(request, "workspaces/accounts/new_workspace.html", {"form": NewWorkspaceForm()})

    name = submitted(request, NewWorkspaceForm).cleaned_data["name"]
    workspace = create_own_workspace(name=name, founder=request.user, address=request.META.get("REMOTE_ADDR"))
    return go_to(request, "workspace_home", workspace.name)


@require_POST
@workspace_page
def leave(request: PageRequest) -> HttpResponse:
    leave_workspace(actor=request.actor)
    messages.success(request, f"You have left {request.actor.workspace}.")
    return go_to(request, "account")
