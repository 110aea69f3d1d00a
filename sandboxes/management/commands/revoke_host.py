"""`sandglass-server revoke-host`."""

from typing import Any

from django.core.management import CommandParser

from sandboxes.fleet.actions import find_host, revoke_host
from workspaces.management.base import OperatorCommand
from workspaces.management.operator import current_operator


class Command(OperatorCommand):
    help = (
        "Stop a host's sandboxes, and revoke its secret. The disks stay on the host, and it can join again."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")

    def handle(self, *, name: str, **_: Any) -> None:
        if revoke_host(operator=current_operator(), host=(host := find_host(name))):
            self.stdout.write(f"{host} is revoked.")
        else:
            self.stdout.write(
                f"{host} is revoked, but did not answer. It accepts the old secret until it joins again, "
                "or until host/membership.json is deleted there."
            )
