"""The Workspace page's Members tab."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from common.errors import ApiError
from common.paging import MAX_LIMIT
from workspaces.auth.roles import Ability
from workspaces.members import actions, invitations
from workspaces.models import Role
from workspaces.web.pages import PageRequest, go_to, paged, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    actor, form = request.actor, request.POST
    found = actions.visible_members(actor)
    context: dict[str, Any] = {
        "tab": "members",
        "roles": [role for role in Role if role != Role.OWNER or actor.can(Ability.MANAGE_OWNERS)],
    }
    if request.method == "POST":
        try:
            context["outcome"] = invitations.invite(
                actor=actor,
                addresses=form.get("emails", ""),
                role=form.get("role", ""),
                by_email="links" not in form,
            )
        except ApiError as error:
            context |= {"error": error, "form": form}

    if search := request.GET.get("q", "").replace("\0", "").strip():
        found = found.filter(user__email__icontains=search)
    context |= {
        "search": search,
        "page": paged(request, found, 100),
        "invitations": invitations.visible_invitations(actor)
        .filter(email__icontains=search)
        .order_by("-created_at")[:MAX_LIMIT],
    }
    response = render_page(request, "workspaces/members/members.html", context, partials=("invite",))
    if "outcome" in context:
        response["HX-Trigger-After-Swap"] = "changed"
    return response


@require_POST
@workspace_page
def change(request: PageRequest) -> HttpResponse:
    actor, email = request.actor, request.POST.get("email", "")
    match request.POST.get("action"):
        case "remove":
            actions.remove_member(actor=actor, email=email)
            messages.success(request, f"{email} is removed.")
        case "transfer":
            actions.transfer_ownership(actor=actor, email=email)
            messages.success(request, f"{email} is now an owner, and you are an admin.")
            return go_to(request, "members", actor.workspace.name)
        case _:
            role = actions.change_role(actor=actor, email=email, role=request.POST.get("role", "")).role
            messages.success(request, f"{email} now has the {role} role.")

    if email == actor.user.email:
        return go_to(request, "home")
    return stay(request, "members", actor.workspace.name)


@require_POST
@workspace_page
def withdraw(request: PageRequest, invitation: UUID) -> HttpResponse:
    invitations.withdraw_invitation(actor=request.actor, invitation_id=invitation)
    return stay(request, "members", request.actor.workspace.name)
