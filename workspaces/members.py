"""Founds workspaces and gives people roles in them."""

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.dispatch import Signal

from workspaces.audit import audit
from workspaces.models import Membership, User, Workspace
from workspaces.names import clean_name
from workspaces.refusals import Refusal, quoted
from workspaces.roles import Role

# Sent inside the transaction, with `workspace`.
workspace_created = Signal()


def ensure_user(email: str) -> User:
    """A new user has no password, and signs in by a link first."""
    address = email.strip().lower()
    try:
        validate_email(address)
    except ValidationError:
        raise Refusal("invalid", f"{quoted(email)} is not an email address.", field="email") from None
    return User.objects.get_or_create(email=address, defaults={"password": make_password(None)})[0]


def workspace_named(name: str) -> Workspace:
    """For the operator's commands, which need no role."""
    if workspace := Workspace.objects.filter(name=clean_name(name)).first():
        return workspace
    raise Refusal("not_found", f"There is no workspace named {quoted(name)}.")


@transaction.atomic
def create_workspace(*, name: str, owner: User) -> Workspace:
    workspace, created = Workspace.objects.get_or_create(name=clean_name(name))
    if not created:
        raise Refusal("conflict", f"There is already a workspace named {workspace}.", field="name")

    audit(workspace, "workspace.create", workspace)
    give_role(workspace=workspace, user=owner, role=Role.OWNER)
    workspace_created.send(Workspace, workspace=workspace)
    return workspace


@transaction.atomic
def give_role(*, workspace: Workspace, user: User, role: str) -> None:
    Workspace.objects.select_for_update(no_key=True).get(id=workspace.id)
    Membership.objects.update_or_create(workspace=workspace, user=user, defaults={"role": role})
    if not workspace.memberships.filter(role=Role.OWNER).exists():
        raise Refusal("conflict", f"{user} is the last owner of {workspace}. Add another owner first.")
    audit(workspace, "member.role", user, role=role)
