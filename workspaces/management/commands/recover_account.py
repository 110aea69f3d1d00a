"""`sandglass-server recover-account`."""

from typing import Any

from django.core.management import CommandParser

from workspaces.accounts.actions import user_named
from workspaces.login.recovery import recover_account
from workspaces.management.base import OperatorCommand
from workspaces.management.operator import current_operator


class Command(OperatorCommand):
    help = "Remove someone's password and second factor, sign them out, and print a one-time sign-in link."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")
        parser.add_argument(
            "--revoke", action="store_true", help="also revoke their tokens, SSH keys and single sign-on"
        )

    def handle(self, *, email: str, revoke: bool, **_: Any) -> None:
        link = recover_account(operator=current_operator(), user=(user := user_named(email)), revoke=revoke)
        self.stdout.write(
            f"{user} signs in with this link, which works once, and then sets a password: {link}"
        )
