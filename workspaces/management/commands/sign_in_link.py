"""`sandglass-server sign-in-link`."""

from typing import Any

from django.core.management import CommandParser

from workspaces.accounts.actions import user_named
from workspaces.login.links import issue_sign_in_link
from workspaces.management.base import OperatorCommand
from workspaces.management.operator import current_operator


class Command(OperatorCommand):
    help = "Print a link that signs someone in once, within 24 hours."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("email")

    def handle(self, *, email: str, **_: Any) -> None:
        self.stdout.write(issue_sign_in_link(user_named(email), operator=current_operator()))
