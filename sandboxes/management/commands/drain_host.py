"""`sandglass-server drain-host`."""

from typing import Any

from django.core.management import CommandParser

from sandboxes.fleet.actions import drain_host, find_host
from sandboxes.lifecycle.memory import warning_about_frozen
from workspaces.management.base import OperatorCommand
from workspaces.management.operator import current_operator


class Command(OperatorCommand):
    help = "Stop starting sandboxes on a host."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        either = parser.add_mutually_exclusive_group()
        either.add_argument(
            "--stop", action="store_true", help="also stop the host's running sandboxes, keeping their files"
        )
        either.add_argument("--undo", action="store_true", help="put the host back in use")

    def handle(self, *, name: str, stop: bool, undo: bool, **_: Any) -> None:
        drain_host(operator=current_operator(), host=(host := find_host(name)), draining=not undo, stop=stop)
        left = host.runs.filter(ended_at=None).count()
        self.stdout.write(
            f"{host} is back in use." if undo else f"{host} is draining. Still running there: {left}."
        )
        if not undo and (warning := warning_about_frozen(host)):
            self.stdout.write(warning)
