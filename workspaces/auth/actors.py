"""Who is acting, and in which workspace. Every action and access function takes an `Actor`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import F

from common.errors import ApiError, quoted
from common.names import is_name
from common.rate_limits import limit_high_rate
from workspaces.auth.roles import DENIED_WHEN_CLOSED, DENIED_WITH_A_CAP, ROLES_WITH, SCOPES_WITH, Ability
from workspaces.auth.sign_in_rules import SignInRuleError, meets_rule
from workspaces.models import ApiToken, FormerName, Membership, Scope, User, Workspace

# The window is short, so that a rate-limited client does not wait long.
RATE_WINDOW_SECONDS = 10


@dataclass(frozen=True)
class Actor:
    user: User
    workspace: Workspace
    role: str
    token: ApiToken | None = None
    address: str | None = None
    proofs: tuple[str, ...] = ()

    @property
    def token_id(self) -> UUID | None:
        return self.token.id if self.token else None

    @property
    def agent_token(self) -> ApiToken | None:
        """The actor's token, if it has the agent scope. Such a token can access only what it created."""
        return self.token if self.token and self.token.scope == Scope.AGENT else None

    def can(self, ability: Ability) -> bool:
        return self._blocking_reason(ability) is None

    def require(self, ability: Ability) -> None:
        if blocking_reason := self._blocking_reason(ability):
            raise ApiError("forbidden", blocking_reason)

    def require_open(self) -> None:
        if self.workspace.closed_at:
            raise ApiError("conflict", f"{self.workspace} is closed.")

    def _blocking_reason(self, ability: Ability) -> str | None:
        if self.role not in ROLES_WITH[ability]:
            return (
                f"With the {self.role} role you may not {ability.value}. That needs the "
                f"{_either(ROLES_WITH[ability])} role, which an owner of {self.workspace} can give you."
            )
        if self.workspace.closed_at and ability in DENIED_WHEN_CLOSED:
            return f"{self.workspace} is closed. Only its billing and its audit log are left."
        return _credential_blocking_reason(self, ability)


@dataclass(frozen=True)
class AccountActor:
    """A user who acts on their own account, which needs no workspace and no role."""

    user: User
    token: ApiToken | None = None
    address: str | None = None
    proofs: tuple[str, ...] = ()

    def require(self, ability: Literal[Ability.MANAGE_ACCOUNT]) -> None:
        if blocking_reason := _credential_blocking_reason(self, ability):
            raise ApiError("forbidden", blocking_reason)


AnyActor = Actor | AccountActor


class Operator(NamedTuple):
    """A person who runs the installation, through the Operations pages or the server's command line."""

    name: str
    address: str | None = None


def find_actor(
    user: User,
    workspace_name: str | None,
    *,
    token: ApiToken | None = None,
    address: str | None = None,
    proofs: Sequence[str] = (),
    anywhere: bool = False,
) -> Actor:
    """Returns the user as an actor in one of their workspaces.

    Without a name, this is the workspace in which the token was made or, with no token, the first that the user
    joined. If the user has left the token's workspace, another is used only with `anywhere`, since a script must
    never act in the wrong workspace by accident. A token brings its own `proofs`.
    """
    memberships = memberships_of(user, token)
    if workspace_name:
        memberships = _named(memberships, workspace_name.strip().lower())
    elif token:
        memberships.sort(key=lambda membership: membership.workspace_id != token.workspace_id)
        if memberships and memberships[0].workspace_id != token.workspace_id and not anywhere:
            message = (
                f"You are no longer in {token.workspace}, where this token was made. Name another workspace."
            )
            raise ApiError("not_found", message)

    if memberships:
        workspace, proofs = memberships[0].workspace, tuple(token.proofs if token else proofs)
        if not meets_rule(workspace.sign_in_rule, user, proofs):
            raise SignInRuleError(workspace)
        return Actor(user, workspace, memberships[0].role, token, address, proofs)
    if workspace_name:
        confined = " that this token reaches" if token and token.is_confined else ""
        raise ApiError("not_found", f"You are in no workspace named {quoted(workspace_name)}{confined}.")
    raise ApiError("not_found", "You are in no workspace. Ask an owner or admin to invite you to theirs.")


def memberships_of(user: User, token: ApiToken | None = None) -> list[Membership]:
    """In the order of joining, with closed workspaces last."""
    memberships = Membership.objects.filter(user=user).select_related("workspace")
    memberships = memberships.order_by(F("workspace__closed_at").desc(nulls_first=True), "created_at")
    return list(
        memberships.filter(workspace=token.workspace_id) if token and token.is_confined else memberships
    )


def limit_requests(actor: AnyActor) -> None:
    """Applies the request rate limit. Each token has its own count, so a runaway script does not lock out its owner."""
    key = f"token:{actor.token.id}" if actor.token else f"user:{actor.user.pk}"
    most = math.ceil(settings.REQUESTS_PER_MINUTE * RATE_WINDOW_SECONDS / 60)
    limit_high_rate(key, "requests", most=most, seconds=RATE_WINDOW_SECONDS)


def _named(memberships: list[Membership], name: str) -> list[Membership]:
    found = [membership for membership in memberships if membership.workspace.name == name]
    if found or not is_name(name):
        return found
    renamed = FormerName.objects.filter(name=name).values_list("workspace", flat=True).first()
    return [membership for membership in memberships if membership.workspace_id == renamed]


def _credential_blocking_reason(actor: AnyActor, ability: Ability) -> str | None:
    token = actor.token
    if ability == Ability.MANAGE_ACCOUNT and actor.user.is_service:
        return "A service account has one token, in one workspace. An owner or admin manages it."
    if token and token.scope not in SCOPES_WITH[ability]:
        return (
            f"With a token of the {token.scope} scope you may not {ability.value}. "
            f"That needs the {_either(SCOPES_WITH[ability])} scope."
        )
    if token and token.spend_cap is not None and ability in DENIED_WITH_A_CAP:
        return f"With a token that has a spend cap you may not {ability.value}. Use a token without a cap."
    return None


def _either(choices: Sequence[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last
