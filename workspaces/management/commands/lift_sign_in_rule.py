"""`sandglass-server lift-sign-in-rule`."""

from typing import Any

from django.core.management import CommandParser

from workspaces.accounts.workspaces import workspace_named
from workspaces.administration.actions import lift_sign_in_rule
from workspaces.management.base import OperatorCommand
from workspaces.management.operator import current_operator


class Command(OperatorCommand):
    help = "Let a workspace's people sign in in any way again, when its owners can no longer meet its rule."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("workspace")

    def handle(self, *, workspace: str, **_: Any) -> None:
        lift_sign_in_rule(operator=current_operator(), workspace=(found := workspace_named(workspace)))
        self.stdout.write(f"{found} no longer requires a way to sign in.")
