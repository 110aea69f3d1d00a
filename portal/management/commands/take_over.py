"""`sandglass-server take-over`: ends the standby of a restored installation."""

from typing import Any

from django.conf import settings
from django.db import transaction

from common.errors import ApiError
from workspaces.audit.log import audit_operator
from workspaces.management.base import OperatorCommand
from workspaces.management.operator import current_operator


class _Installation:
    pk = "installation"

    def __str__(self) -> str:
        return settings.PUBLIC_URL


class Command(OperatorCommand):
    help = "Let a restored copy call joined hosts and send webhooks and alerts. Stop its original first."

    @transaction.atomic
    def handle(self, **_: Any) -> None:
        marker = settings.INSTALLATION.standby_marker
        if not marker.exists():
            raise ApiError(
                "conflict", f"{settings.INSTALLATION.path} holds no restored copy that is on standby."
            )

        audit_operator(current_operator(), None, "installation.take_over", _Installation())
        marker.unlink()
        self.stdout.write(
            "This copy has taken over. It now calls joined hosts, and sends webhooks and alerts."
        )
