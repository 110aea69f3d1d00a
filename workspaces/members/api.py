"""The routes for members and invitations."""

from datetime import datetime
from uuid import UUID

from ninja import Router
from pydantic import BaseModel, Field

from common.paging import DEFAULT_LIMIT, page_of
from workspaces.members import actions, invitations
from workspaces.models import Invitation, Membership, Role
from workspaces.web.api import ApiRequest, Body, IdempotencyKey, Limit
from workspaces.web.idempotency import creates

router = Router(tags=["People"])


class MemberSchema(BaseModel):
    email: str
    role: Role
    joined_at: datetime

    @classmethod
    def of(cls, membership: Membership) -> "MemberSchema":
        return cls(email=membership.user.email, role=Role(membership.role), joined_at=membership.created_at)


class MemberList(BaseModel):
    members: list[MemberSchema]
    next_cursor: str | None


class NewRole(Body):
    role: str


class Heir(Body):
    email: str


class InvitationSchema(BaseModel):
    id: UUID
    email: str
    role: Role
    sender: str
    emailed: bool
    expires_at: datetime
    link: str | None = Field(description="Returned only when the invitation is created, and not if emailed.")

    @classmethod
    def of(cls, invitation: Invitation, link: str | None = None) -> "InvitationSchema":
        return cls(
            id=invitation.id,
            email=invitation.email,
            role=Role(invitation.role),
            sender=str(invitation.sender),
            emailed=invitation.is_emailed,
            expires_at=invitation.expires_at,
            link=link,
        )


class InvitationList(BaseModel):
    invitations: list[InvitationSchema]
    next_cursor: str | None


class NewInvitations(Body):
    emails: str | list[str] = Field(description="Addresses, or a pasted list of them.")
    role: str = "member"
    send_email: bool = True


class InvitationsMade(BaseModel):
    invitations: list[InvitationSchema]
    already_members: list[str]
    passed_over: list[str] = Field(description="The parts of the list that are not email addresses.")


@router.get("/members", response=MemberList, summary="List the members, newest first")
def list_members(request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT) -> MemberList:
    page = page_of(actions.visible_members(request.auth), cursor, limit)
    return MemberList(members=[MemberSchema.of(row) for row in page.rows], next_cursor=page.next_cursor)


@router.put("/members/{path:email}", response=MemberSchema, summary="Change a member's role")
def change_role(request: ApiRequest, email: str, payload: NewRole) -> MemberSchema:
    return MemberSchema.of(actions.change_role(actor=request.auth, email=email, role=payload.role))


@router.delete("/members/{path:email}", response=MemberSchema, summary="Remove a member")
def remove_member(request: ApiRequest, email: str) -> MemberSchema:
    return MemberSchema.of(actions.remove_member(actor=request.auth, email=email))


@router.post("/workspace/transfer", response=MemberSchema, summary="Make a member an owner, and you an admin")
def transfer_ownership(request: ApiRequest, payload: Heir) -> MemberSchema:
    return MemberSchema.of(actions.transfer_ownership(actor=request.auth, email=payload.email))


@router.post("/workspace/leave", response=MemberSchema, summary="Leave the workspace")
def leave(request: ApiRequest) -> MemberSchema:
    return MemberSchema.of(actions.leave_workspace(actor=request.auth))


@router.get("/invitations", response=InvitationList, summary="List open invitations, newest first")
def list_invitations(
    request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT
) -> InvitationList:
    page = page_of(invitations.visible_invitations(request.auth), cursor, limit)
    return InvitationList(
        invitations=[InvitationSchema.of(row) for row in page.rows], next_cursor=page.next_cursor
    )


@router.post("/invitations", response={201: InvitationsMade}, summary="Invite people")
@creates
def invite(request: ApiRequest, payload: NewInvitations, key: IdempotencyKey = "") -> InvitationsMade:
    addresses = payload.emails if isinstance(payload.emails, str) else "\n".join(payload.emails)
    outcome = invitations.invite(
        actor=request.auth, addresses=addresses, role=payload.role, by_email=payload.send_email
    )
    return InvitationsMade(
        invitations=[InvitationSchema.of(each.invitation, each.link) for each in outcome.invited],
        already_members=outcome.already_members,
        passed_over=outcome.passed_over,
    )


@router.delete("/invitations/{invitation}", response=InvitationSchema, summary="Withdraw an invitation")
def withdraw(request: ApiRequest, invitation: UUID) -> InvitationSchema:
    return InvitationSchema.of(invitations.withdraw_invitation(actor=request.auth, invitation_id=invitation))
