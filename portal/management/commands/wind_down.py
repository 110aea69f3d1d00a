"""Pauses this machine's sandboxes and settles their charges, before `up` stops its services."""

from typing import Any

from django.conf import settings

from sandboxes.fleet.reconcile import reconcile_host
from sandboxes.hosts.client import call_host
from sandboxes.lifecycle.memory import warning_about_frozen
from sandboxes.models import LOCAL_HOST, Host
from workspaces.management.base import OperatorCommand


class Command(OperatorCommand):
    help = "Pause this machine's sandboxes, and settle their charges. `up` runs this as it stops."

    def handle(self, **_: Any) -> None:
        # Pause the sandboxes before any query, so that they pause even if the database is down.
        with call_host(Host(address=str(settings.INSTALLATION.host.socket))) as client:
            client.shut_down(pauses=True)

        host = Host.objects.get(name=LOCAL_HOST)
        # The first round settles the runs, and the second lets the host forget them.
        reconcile_host(host)
        reconcile_host(host)

        if warning := warning_about_frozen(host):
            self.stderr.write(warning)
