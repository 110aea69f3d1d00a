"""`sandglass-server set-limits`."""

from typing import Any

from django.core.management import BaseCommand, CommandParser

from sandboxes.actions.limits import set_limits
from workspaces.management.operator import current_operator
from workspaces.people.members import workspace_named


class Command(BaseCommand):
    help = "Show or change how much one workspace may run at once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("workspace")
        parser.add_argument("--sandboxes", type=int, help="how many may run at once")
        parser.add_argument("--commands", type=int, help="how many may run at once, before more are queued")
        parser.add_argument("--storage", type=int, metavar="GIB", help="past which nothing new is created")

    def handle(
        self, *, workspace: str, sandboxes: int | None, commands: int | None, storage: int | None, **_: Any
    ) -> None:
        rules = set_limits(
            operator=current_operator(),
            workspace=workspace_named(workspace),
            sandboxes=sandboxes,
            commands=commands,
            storage_gib=storage,
        )
        self.stdout.write(
            f"{workspace} runs {rules.running_limit} sandboxes and {rules.command_limit} commands at once."
        )
