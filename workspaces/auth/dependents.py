"""The tokens, SSH keys and invitations that a token has created. They expire and are revoked with that token."""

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
        """Returns text like "the token ci and 2 open invitations", or an empty string if there are no dependents."""
        parts = [
            f"the {kind}{'s' * (len(rows) > 1)} {_listed([row.name for row in rows])}"
            for kind, rows in (("token", self.tokens), ("SSH key", self.ssh_keys))
            if rows
        ]
        if count := len(self.invitations):
            parts.append(f"{count} open invitation{'s' * (count > 1)}")
        return _listed(parts)


def dependents_by_token(user: User) -> defaultdict[UUID, Dependents]:
    """Returns the dependents of each of a user's tokens: what the token created, directly or through other tokens."""
    parents = dict(user.tokens.exclude(parent=None).values_list("id", "parent"))
    found = defaultdict[UUID, Dependents](Dependents)

    def creators(token_id: UUID | None) -> list[Dependents]:
        chain = []
        while token_id:
            chain.append(found[token_id])
            token_id = parents.get(token_id)
        return chain

    for token in user.tokens.filter(revoked_at=None).exclude(parent=None).order_by("created_at"):
        for creator in creators(token.parent_id):
            creator.tokens.append(token)
    for key in user.ssh_keys.order_by("created_at"):
        for creator in creators(key.token_id):
            creator.ssh_keys.append(key)
    for invitation in Invitation.objects.filter(token__user=user).select_related("workspace"):
        for creator in creators(invitation.token_id):
            creator.invitations.append(invitation)
    return found


def lock_credentials(user: User) -> None:
    """Serializes creating and revoking a user's credentials, so that a revocation misses nothing.

    A caller that also needs a workspace's lock takes that lock first.
    """
    User.objects.select_for_update(no_key=True).get(pk=user.pk)


def lock_credentials_and_recheck_token(actor: AnyActor) -> None:
    """Locks the credentials of the actor's user, and then checks that the actor's token has not been revoked.

    Call this inside the transaction that creates a token, an SSH key or an invitation.
    """
    lock_credentials(actor.user)
    if actor.token and not ApiToken.objects.filter(id=actor.token.id, revoked_at=None).exists():
        raise ApiError("unauthorized", "That token has just been revoked.")


@overload
def expiry_capped_by(token: ApiToken | None, wanted: datetime) -> datetime: ...
@overload
def expiry_capped_by(token: ApiToken | None, wanted: datetime | None) -> datetime | None: ...
def expiry_capped_by(token: ApiToken | None, wanted: datetime | None) -> datetime | None:
    """Returns the earlier of `wanted` and the token's expiry. None means never."""
    return min(filter(None, (wanted, token.expires_at if token else None)), default=None)


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
