"""`sandglass-server set-allowance`."""

from typing import Any

from django.core.management import CommandParser

from billing.credit.actions import set_allowance
from billing.management.base import MoneyCommand
from workspaces.accounts.workspaces import workspace_named
from workspaces.management.operator import current_operator


class Command(MoneyCommand):
    help = "Change a workspace's monthly allowance."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("workspace")
        parser.add_argument("minutes", type=int, help="minutes of running time each month, at 1×")

    def handle(self, *, workspace: str, minutes: int, **_: Any) -> None:
        at_once = set_allowance(
            workspace=workspace_named(workspace), minutes=minutes, operator=current_operator()
        )
        self.stdout.write(
            f"From {'this' if at_once else 'next'} month, {workspace} gets {minutes:,} minutes at 1×."
        )
