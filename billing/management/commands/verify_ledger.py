"""`sandglass-server verify-ledger`."""

from typing import Any

from django.core.management import CommandError

from billing.ledger.verification import find_faults
from billing.models import Account, Posting
from workspaces.management.base import OperatorCommand


class Command(OperatorCommand):
    help = "Recompute every balance, total and statement from the ledger's entries."

    def handle(self, **_: Any) -> None:
        if faults := list(find_faults()):
            raise CommandError("\n".join(["The ledger does not verify.", *faults]))
        self.stdout.write(
            f"The ledger verifies: {Posting.objects.count():,} postings in {Account.objects.count():,} accounts."
        )
