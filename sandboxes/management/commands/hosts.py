"""`sandglass-server hosts`."""

from typing import Any

from sandboxes.hosts.placement import capacities_of
from sandboxes.models import Host
from workspaces.management.base import OperatorCommand


class Command(OperatorCommand):
    help = "List the hosts."

    def handle(self, **_: Any) -> None:
        for capacity in capacities_of(list(Host.objects.order_by("name"))):
            host = capacity.host
            line = f"{host.name:20} {host.health:16} {host.region:12} {host.isolation:17} {capacity.runs:5} running"
            self.stdout.write(f"{line}  {host.trouble}".rstrip())
