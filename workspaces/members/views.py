"""The Workspace page's Members tab."""

from uuid import UUID

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from common.paging import MAX_LIMIT
from workspaces.auth.roles import Ability
from workspaces.members import actions, invitations
from workspaces.members.forms import InviteForm, MemberForm, MemberSearchForm, RoleForm
from workspaces.web.forms import submitted, valid_query
from workspaces.web.pages import PageRequest, go_to, paged, render_page, stay, workspace_page

PAGE_ROWS = 100


@workspace_page
def show(request: PageRequest) -> HttpResponse:
    if request.method != "POST":
        return _render(request)

    request.actor.require(Ability.MANAGE_WORKSPACE)
    values = submitted(request, InviteForm, actor=request.actor).cleaned_data
    outcome = invitations.invite(
        actor=request.actor, addresses=values["emails"], role=values["role"], by_email=not values.get("links")
    )
    return _render(request, outcome)


@require_POST
@workspace_page
def change_role(request: PageRequest) -> HttpResponse:
    email = _named_member(request)
    with transaction.atomic():
        actor = actions.locked_actor(request.actor)
        membership = actions.manageable_member(actor, email)
        if role := submitted(request, RoleForm, actor=actor, membership=membership).edits().get("role"):
            membership = actions.change_role(actor=actor, email=email, role=role)

    messages.success(request, f"{email} now has the {membership.role} role.")
    if membership.user == actor.user:
        return go_to(request, "home")
    return stay(request, "members", actor.workspace.name)


@require_POST
@workspace_page
def remove(request: PageRequest) -> HttpResponse:
    removed = actions.remove_member(actor=request.actor, email=_named_member(request))
    messages.success(request, f"Removed {removed.user}.")
    return stay(request, "members", request.actor.workspace.name)


@require_POST
@workspace_page
def transfer_ownership(request: PageRequest) -> HttpResponse:
    request.actor.require(Ability.MANAGE_OWNERS)
    owner = actions.transfer_ownership(actor=request.actor, email=_named_member(request))
    messages.success(request, f"{owner.user} is now an owner, and you are an admin.")
    return go_to(request, "members", request.actor.workspace.name)


@require_POST
@workspace_page
def invite_again(request: PageRequest, invitation: UUID) -> HttpResponse:
    earlier = invitations.manageable_invitation(request.actor, invitation)
    outcome = invitations.invite(
        actor=request.actor, addresses=earlier.email, role=earlier.role, by_email=earlier.is_emailed
    )
    return _render(request, outcome)


@require_POST
@workspace_page
def withdraw(request: PageRequest, invitation: UUID) -> HttpResponse:
    invitations.withdraw_invitation(actor=request.actor, invitation_id=invitation)
    return stay(request, "members", request.actor.workspace.name)


def _named_member(request: PageRequest) -> str:
    request.actor.require(Ability.MANAGE_WORKSPACE)
    return str(submitted(request, MemberForm).cleaned_data["email"])


def _render(request: PageRequest, outcome: invitations.Outcome | None = None) -> HttpResponse:
    actor = request.actor
    members, invited = actions.visible_members(actor), invitations.visible_invitations(actor)
    search = valid_query(request, MemberSearchForm)
    text = search.cleaned_data["q"]
    page = paged(request, members.filter(user__email__icontains=text), PAGE_ROWS)

    context = {
        "tab": "members",
        "search": search,
        "page": page,
        "members": [(membership, RoleForm(actor=actor, membership=membership)) for membership in page.rows],
        "invitations": invited.filter(email__icontains=text).order_by("-created_at")[:MAX_LIMIT],
        "roles": actions.assignable_roles(actor),
        "form": InviteForm(actor=actor),
        "outcome": outcome,
    }
    response = render_page(request, "workspaces/members/members.html", context, partials=("invited",))
    if outcome:
        response["HX-Trigger-After-Swap"] = "changed"
    return response
