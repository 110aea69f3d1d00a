"""The abilities of each role and each token scope."""

import enum

from workspaces.models import SERVICE_DOMAIN, Role, Scope, Workspace


class Ability(enum.Enum):
    """Each value completes the sentence "You may not …"."""

    SEE_SANDBOXES = "see sandboxes"
    USE_SANDBOXES = "run commands or change files"
    MANAGE_SANDBOXES = "create, start, stop or delete sandboxes, drives, snapshots, images or tasks"
    REACH_OTHERS = "reach what other people have created"
    SEE_STORAGE = "see drives, snapshots or images"
    SEE_TASKS = "see tasks or repositories"
    SEE_WORKSPACE = "see this workspace's members, settings or audit log"
    MANAGE_WORKSPACE = "manage this workspace"
    MANAGE_OWNERS = "make, change or remove an owner"
    OWN_WORKSPACE = "rename or close this workspace, or set how people sign in"
    SEE_PRICES = "see prices or costs"
    SEE_MONEY = "see credit"
    SEE_USAGE = "see usage and statements"
    MANAGE_MONEY = "buy credit or set budgets"
    MANAGE_ACCOUNT = "manage your tokens, keys or workspaces"


_MANAGERS = (Role.OWNER, Role.ADMIN)
_CREATORS = (*_MANAGERS, Role.DEVELOPER)

ROLES_WITH: dict[Ability, tuple[Role, ...]] = {
    Ability.SEE_SANDBOXES: (*_CREATORS, Role.MEMBER),
    Ability.USE_SANDBOXES: (*_CREATORS, Role.MEMBER),
    Ability.MANAGE_SANDBOXES: _CREATORS,
    Ability.REACH_OTHERS: _MANAGERS,
    Ability.SEE_STORAGE: _CREATORS,
    Ability.SEE_TASKS: _MANAGERS,
    Ability.SEE_WORKSPACE: _MANAGERS,
    Ability.MANAGE_WORKSPACE: _MANAGERS,
    Ability.MANAGE_OWNERS: (Role.OWNER,),
    Ability.OWN_WORKSPACE: (Role.OWNER,),
    Ability.SEE_PRICES: (*_CREATORS, Role.FINANCE),
    Ability.SEE_MONEY: (*_MANAGERS, Role.FINANCE),
    Ability.SEE_USAGE: (*_MANAGERS, Role.FINANCE),
    Ability.MANAGE_MONEY: (Role.OWNER, Role.FINANCE),
    Ability.MANAGE_ACCOUNT: tuple(Role),
}

SCOPES_WITH: dict[Ability, tuple[Scope, ...]] = dict.fromkeys(Ability, (Scope.FULL,)) | {
    Ability.SEE_SANDBOXES: tuple(Scope),
    Ability.USE_SANDBOXES: (Scope.EXEC, Scope.AGENT, Scope.FULL),
    Ability.MANAGE_SANDBOXES: (Scope.AGENT, Scope.FULL),
    Ability.REACH_OTHERS: tuple(Scope),
    Ability.SEE_STORAGE: tuple(Scope),
    Ability.SEE_TASKS: tuple(Scope),
    Ability.SEE_WORKSPACE: (Scope.READ_ONLY, Scope.FULL),
    Ability.SEE_PRICES: tuple(Scope),
    Ability.SEE_MONEY: tuple(Scope),
    Ability.SEE_USAGE: (Scope.READ_ONLY, Scope.FULL),
}

# With these abilities a token could get around its spend cap, by creating another token or inviting an accomplice.
DENIED_WITH_A_CAP = (
    Ability.MANAGE_ACCOUNT,
    Ability.MANAGE_MONEY,
    Ability.MANAGE_OWNERS,
    Ability.MANAGE_WORKSPACE,
    Ability.OWN_WORKSPACE,
)

DENIED_WHEN_CLOSED = (
    Ability.SEE_SANDBOXES,
    Ability.USE_SANDBOXES,
    Ability.MANAGE_SANDBOXES,
    Ability.SEE_STORAGE,
    Ability.SEE_TASKS,
    Ability.OWN_WORKSPACE,
)


def addresses_with(workspace: Workspace, ability: Ability) -> list[str]:
    """Returns the email addresses of the people whose role has this ability."""
    people = workspace.memberships.filter(role__in=ROLES_WITH[ability], user__is_active=True)
    return list(people.exclude(user__email__endswith=SERVICE_DOMAIN).values_list("user__email", flat=True))


def abilities_of(role: str) -> set[Ability]:
    return {ability for ability in Ability if role in ROLES_WITH[ability]}
