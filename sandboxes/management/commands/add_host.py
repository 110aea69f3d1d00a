"""`sandglass-server add-host`."""

from typing import Any

from django.core.management import CommandParser

from sandboxes.fleet.actions import invite_host
from workspaces.management.base import OperatorCommand
from workspaces.management.operator import current_operator


class Command(OperatorCommand):
    help = "Print the command that makes another machine a host. Its token works once, within a day."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")

    def handle(self, *, name: str, **_: Any) -> None:
        command = invite_host(operator=current_operator(), name=name)
        self.stdout.write(f"In a checkout of Sandglass on that machine, run:\n  {command}")
