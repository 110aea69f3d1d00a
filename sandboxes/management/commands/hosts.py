"""`sandglass-server hosts`."""

from typing import Any

from django.core.management import BaseCommand

from sandboxes.hosts.placement import rooms_on
from sandboxes.models import Host


class Command(BaseCommand):
    help = "List the hosts."

    def handle(self, **_: Any) -> None:
        for room in rooms_on(list(Host.objects.order_by("name"))):
            host = room.host
            line = (
                f"{host.name:20} {host.health:16} {host.region:12} {host.isolation:17} {room.runs:5} running"
            )
            self.stdout.write(f"{line}  {host.trouble}".rstrip())
