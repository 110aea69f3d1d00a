"""`sandglass-server set-operator`."""

from typing import Any

from django.core.management import CommandParser

from workspaces.accounts.actions import set_operator, user_named
from workspaces.management.base import OperatorCommand
from workspaces.management.operator import current_operator


class Command(OperatorCommand):
    help = "Give someone access to the Operations pages, or remove that access."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument("--remove", action="store_true")

    def handle(self, *, email: str, remove: bool, **_: Any) -> None:
        user = user_named(email)
        set_operator(operator=current_operator(), user=user, is_operator=not remove)
        self.stdout.write(f"{user} is {'no longer' if remove else 'now'} an operator.")
