"""`sandglass-server set-allowance`."""

from typing import Any

from django.core.management import BaseCommand, CommandParser

from billing.actions import set_allowance
from billing.management.commands.credit import operator_name
from workspaces.members import workspace_named


class Command(BaseCommand):
    help = "Change a workspace's monthly allowance, from next month."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("workspace")
        parser.add_argument("minutes", type=int, help="at 1×")

    def handle(self, *, workspace: str, minutes: int, **_: Any) -> None:
        set_allowance(workspace=workspace_named(workspace), minutes=minutes, author=operator_name())
        self.stdout.write(f"From next month, {workspace} gets {minutes:,} minutes at 1×.")
