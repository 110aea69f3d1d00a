"""Who is acting, in which workspace. Every action and access function takes an `Actor`."""

from dataclasses import dataclass

from workspaces.models import ApiToken, Membership, User, Workspace
from workspaces.names import is_name
from workspaces.refusals import Refusal, quoted
from workspaces.roles import ROLES_WITH, Ability


@dataclass(frozen=True)
class Actor:
    user: User
    workspace: Workspace
    role: str
    token: ApiToken | None = None
    address: str | None = None

    def can(self, ability: Ability) -> bool:
        return self.role in ROLES_WITH[ability]

    def require(self, ability: Ability) -> None:
        if not self.can(ability):
            *others, last = ROLES_WITH[ability]
            raise Refusal(
                "forbidden",
                f"With the {self.role} role you may not {ability.value}. That needs the "
                f"{', '.join(others)} or {last} role, which an owner of {self.workspace} can give you.",
            )


def find_actor(
    user: User, workspace_name: str | None, *, token: ApiToken | None = None, address: str | None = None
) -> Actor:
    """Without a name, the workspace is the first that the user joined."""
    memberships = Membership.objects.filter(user=user).select_related("workspace").order_by("created_at")
    if workspace_name:
        name = workspace_name.strip().lower()
        memberships = memberships.filter(workspace__name=name) if is_name(name) else memberships.none()

    if membership := memberships.first():
        return Actor(user, membership.workspace, membership.role, token, address)
    if workspace_name:
        raise Refusal("not_found", f"You are in no workspace named {quoted(workspace_name)}.")
    raise Refusal("not_found", "You are in no workspace yet. Ask an owner to add you to theirs.")
