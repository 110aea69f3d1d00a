"""The tokens, SSH keys and invitations that a token has made, none of which outlasts it."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import overload
from uuid import UUID

from common.errors import ApiError
from workspaces.auth.actors import AnyActor
from workspaces.models import ApiToken, Invitation, SshKey, User


@dataclass
class Dependents:
    tokens: list[ApiToken] = field(default_factory=list)
    ssh_keys: list[SshKey] = field(default_factory=list)
    invitations: list[Invitation] = field(default_factory=list)

    def __str__(self) -> str:
        """Like "the token ci and 2 open invitations". It is empty when there are none."""
        parts = [
            f"the {kind}{'s' * (len(rows) > 1)} {_listed([row.name for row in rows])}"
            for kind, rows in (("token", self.tokens), ("SSH key", self.ssh_keys))
            if rows
        ]
        if count := len(self.invitations):
            parts.append(f"{count} open invitation{'s' * (count > 1)}")
        return _listed(parts)


def dependents_by_token(user: User) -> defaultdict[UUID, Dependents]:
    """What goes with each of a person's tokens: all that it made, and all that those tokens made in turn."""
    parents = dict(user.tokens.exclude(parent=None).values_list("id", "parent"))
    found = defaultdict[UUID, Dependents](Dependents)

    def makers(token_id: UUID | None) -> list[Dependents]:
        line = []
        while token_id:
            line.append(found[token_id])
            token_id = parents.get(token_id)
        return line

    for token in user.tokens.filter(revoked_at=None).exclude(parent=None).order_by("created_at"):
        for maker in makers(token.parent_id):
            maker.tokens.append(token)
    for key in user.ssh_keys.order_by("created_at"):
        for maker in makers(key.token_id):
            maker.ssh_keys.append(key)
    for invitation in Invitation.objects.filter(token__user=user).select_related("workspace"):
        for maker in makers(invitation.token_id):
            maker.invitations.append(invitation)
    return found


def lock_credentials(user: User) -> None:
    """Making and revoking take turns, so that a revocation misses nothing. A workspace's lock comes first."""
    User.objects.select_for_update(no_key=True).get(pk=user.pk)


def lock_maker(actor: AnyActor) -> None:
    """Call it inside the transaction that makes a token, a key or an invitation."""
    lock_credentials(actor.user)
    if actor.token and not ApiToken.objects.filter(id=actor.token.id, revoked_at=None).exists():
        raise ApiError("unauthorized", "That token has just been revoked.")


@overload
def expiry_under(token: ApiToken | None, wanted: datetime) -> datetime: ...
@overload
def expiry_under(token: ApiToken | None, wanted: None) -> datetime | None: ...
def expiry_under(token: ApiToken | None, wanted: datetime | None) -> datetime | None:
    """None stands for never."""
    return min(filter(None, (wanted, token.expires_at if token else None)), default=None)


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
