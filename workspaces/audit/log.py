"""Writes the audit log. Call these functions inside the transaction that makes the change."""

from typing import Any

from django.db import connection

from common.sql import insert_clause
from workspaces.audit.sentences import SENTENCES
from workspaces.auth.actors import Actor, AnyActor, Operator, memberships_of
from workspaces.models import ApiToken, AuditEvent, Invitation, SshKey, User, Workspace


def audit(by: Actor | Workspace, action: str, subject: Any, **detail: Any) -> None:
    """Records an event in one workspace. Pass the workspace as `by` when Sandglass itself acted."""
    with connection.cursor() as cursor:
        cursor.execute(*insert_clause(audit_row(by, action, subject, **detail)))


def audit_row(by: Actor | Workspace, action: str, subject: Any, **detail: Any) -> AuditEvent:
    """Returns the event unsaved, for a caller that writes it in the same statement as the change."""
    if isinstance(by, Actor):
        who = _actor_columns(by.user, by.token, by.address)
        return _build(action, subject, detail, workspace=by.workspace, **who)
    return _build(action, subject, detail, workspace=by)


def audit_account(
    user: User,
    action: str,
    subject: Any,
    *,
    token: ApiToken | None = None,
    address: str | None,
    **detail: Any,
) -> None:
    """Records an event in each of the user's workspaces, since access to an account gives access to them all."""
    workspaces: list[Workspace | None] = [membership.workspace for membership in memberships_of(user)]
    for workspace in workspaces or [None]:
        _write(action, subject, detail, workspace=workspace, **_actor_columns(user, token, address))


def audit_credential(
    by: AnyActor, action: str, subject: ApiToken | SshKey | Invitation, **detail: Any
) -> None:
    """Records an event in each workspace to which the token, key or invitation gives access."""
    if isinstance(subject, Invitation) or (isinstance(subject, ApiToken) and subject.is_confined):
        _write(
            action,
            subject,
            detail,
            workspace=subject.workspace,
            **_actor_columns(by.user, by.token, by.address),
        )
    else:
        audit_account(by.user, action, subject, token=by.token, address=by.address, **detail)


def audit_operator(
    by: Operator, workspace: Workspace | None, action: str, subject: Any, **detail: Any
) -> None:
    """Records what an operator did. An event without a workspace concerns the whole installation."""
    _write(action, subject, detail, workspace=workspace, actor=by.name, address=by.address, by_operator=True)


def audit_stranger(
    workspace: Workspace, action: str, subject: Any, address: str | None, **detail: Any
) -> None:
    """Records a request from someone who is not signed in, and so is known only by an IP address."""
    _write(action, subject, detail, workspace=workspace, address=address)


def _actor_columns(user: User, token: ApiToken | None, address: str | None) -> dict[str, Any]:
    token_columns = {"token_id": token.id, "token_name": token.name} if token else {}
    return {"actor": user.email, "address": address, **token_columns}


def _write(action: str, subject: Any, detail: dict[str, Any], **fields: Any) -> None:
    _build(action, subject, detail, **fields).save()


def _build(action: str, subject: Any, detail: dict[str, Any], **fields: Any) -> AuditEvent:
    assert action in SENTENCES
    return AuditEvent(
        action=action, subject_id=str(subject.pk), subject_name=str(subject), detail=detail, **fields
    )
