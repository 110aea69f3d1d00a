"""Writes the audit log. Call it inside the transaction that makes the change."""

from typing import Any

from workspaces.actors import Actor
from workspaces.models import AuditEvent, Workspace


def audit(by: Actor | Workspace, action: str, subject: Any, **detail: Any) -> None:
    """`by` is a bare workspace when Sandglass itself, or the operator's command line, acted."""
    event = AuditEvent(action=action, subject_id=str(subject.pk), subject_name=str(subject), detail=detail)
    if isinstance(by, Actor):
        event.workspace = by.workspace
        event.actor_email = by.user.email
        event.token_id = by.token.id if by.token else None
        event.address = by.address
    else:
        event.workspace = by
    event.save()
