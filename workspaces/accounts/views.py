"""The Account page's first tab, and creating and leaving workspaces."""

from typing import Any

from allauth.mfa.utils import is_mfa_enabled
from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from common.errors import ApiError
from workspaces.accounts.actions import set_time_zone, time_zones
from workspaces.accounts.workspaces import create_own_workspace
from workspaces.auth.actors import memberships_of
from workspaces.members.actions import leave_workspace
from workspaces.web.pages import PageRequest, go_to, render_page, signed_in, workspace_page


@signed_in
def show(request: PageRequest) -> HttpResponse:
    if request.method == "POST":
        zone = request.POST.get("time_zone", "")
        set_time_zone(user=request.user, zone=zone)
        messages.success(request, f"Times are now shown for {zone}.")
        return go_to(request, "account")

    context = {
        "tab": "profile",
        "has_second_factor": is_mfa_enabled(request.user),
        "time_zones": time_zones(),
        "own_memberships": memberships_of(request.user),
    }
    return render_page(request, "workspaces/accounts/profile.html", context)


@signed_in
def new_workspace(request: PageRequest) -> HttpResponse:
    context: dict[str, Any] = {"name": request.POST.get("name", "")}
    if request.method == "POST":
        try:
            address = request.META.get("REMOTE_ADDR")
            workspace = create_own_workspace(name=context["name"], founder=request.user, address=address)
            return go_to(request, "workspace_home", workspace.name)
        except ApiError as error:
            context["error"] = error
    return render_page(request, "workspaces/accounts/new_workspace.html", context)


@require_POST
@workspace_page
def leave(request: PageRequest) -> HttpResponse:
    leave_workspace(actor=request.actor)
    messages.success(request, f"You have left {request.actor.workspace}.")
    return go_to(request, "account")
