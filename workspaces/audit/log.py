"""Writes the audit log. Call it inside the transaction that makes the change."""

from typing import Any

from workspaces.auth.actors import Actor, AnyActor, Operator, memberships_of
from workspaces.models import ApiToken, AuditEvent, Invitation, SshKey, User, Workspace


def audit(by: Actor | Workspace, action: str, subject: Any, **detail: Any) -> None:
    """`by` is a bare workspace when Sandglass itself acted."""
    if isinstance(by, Actor):
        who = _person(by.user, by.token, by.address)
        _write(action, subject, detail, workspace=by.workspace, **who)
    else:
        _write(action, subject, detail, workspace=by)


def audit_account(
    user: User,
    action: str,
    subject: Any,
    *,
    token: ApiToken | None = None,
    address: str | None,
    **detail: Any,
) -> None:
    """Whatever opens an account opens each of its workspaces, so it is written to all of their logs."""
    workspaces: list[Workspace | None] = [membership.workspace for membership in memberships_of(user)]
    for workspace in workspaces or [None]:
        _write(action, subject, detail, workspace=workspace, **_person(user, token, address))


def audit_credential(
    by: AnyActor, action: str, subject: ApiToken | SshKey | Invitation, **detail: Any
) -> None:
    """It is written to the log of each workspace that the token, key or invitation opens."""
    if isinstance(subject, Invitation) or (isinstance(subject, ApiToken) and subject.is_confined):
        _write(action, subject, detail, workspace=subject.workspace, **_person(by.user, by.token, by.address))
    else:
        audit_account(by.user, action, subject, token=by.token, address=by.address, **detail)


def audit_operator(
    by: Operator, workspace: Workspace | None, action: str, subject: Any, **detail: Any
) -> None:
    """Without a workspace, it concerns the whole installation."""
    _write(action, subject, detail, workspace=workspace, actor=by.name, address=by.address, by_operator=True)


def _person(user: User, token: ApiToken | None, address: str | None) -> dict[str, Any]:
    through = {"token_id": token.id, "token_name": token.name} if token else {}
    return {"actor": user.email, "address": address, **through}


def _write(action: str, subject: Any, detail: dict[str, Any], **fields: Any) -> None:
    AuditEvent.objects.create(
        action=action, subject_id=str(subject.pk), subject_name=str(subject), detail=detail, **fields
    )
