"""`sandglass-server add-member`."""

from typing import Any

from django.core.management import CommandParser
from django.db import transaction

from common.errors import ApiError
from common.names import clean_name
from workspaces.accounts.actions import ensure_user
from workspaces.accounts.workspaces import create_workspace, existing_workspace
from workspaces.login.links import issue_sign_in_link
from workspaces.management.base import OperatorCommand
from workspaces.management.operator import current_operator
from workspaces.members.actions import give_role
from workspaces.models import Role


class Command(OperatorCommand):
    help = "Give someone a role in a workspace. Naming the owner of a new workspace creates it."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--role", choices=Role.values, default=Role.MEMBER.value)
        parser.add_argument("--workspace", default="main")

    @transaction.atomic
    def handle(self, *, email: str, role: str, workspace: str, **_: Any) -> None:
        user, name = ensure_user(email), clean_name(workspace)
        if existing := existing_workspace(name):
            give_role(operator=current_operator(), workspace=existing, user=user, role=role)
        elif role == Role.OWNER:
            create_workspace(name=name, owner=user, operator=current_operator())
        else:
            raise ApiError(
                "not_found", f"There is no workspace named {name}. Create it by adding its owner first."
            )

        self.stdout.write(f"{user} has the {role} role in {name}.")
        if not user.is_proven:
            self.stdout.write("That account was made from a copied link, so check that it is really theirs.")
        if not user.has_usable_password():
            link = issue_sign_in_link(user, operator=current_operator())
            self.stdout.write(f"They sign in with this link, which works once: {link}")
