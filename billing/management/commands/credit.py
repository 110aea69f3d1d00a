"""`sandglass-server credit`."""

from typing import Any

from django.core.management import CommandParser

from billing.credit.actions import change_credit, parse_expiry
from billing.management.base import MoneyCommand
from billing.money import display
from billing.wallets import balance_of
from common.amounts import parse_amount
from workspaces.accounts.workspaces import workspace_named
from workspaces.management.operator import current_operator

_KINDS = {"grant": "grant", "refund": "refund", "adjust": "adjustment"}


class Command(MoneyCommand):
    help = "Grant prepaid credit, remove credit that was refunded, or adjust credit up or down."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=list(_KINDS))
        parser.add_argument("workspace")
        parser.add_argument("amount", help="negative only for an adjustment")
        parser.add_argument(
            "--reference", required=True, help="such as an invoice number; each reference is posted only once"
        )
        parser.add_argument("--reason", default="", help="shown on the statement")
        parser.add_argument(
            "--expires", metavar="DAY", help="the last day, in UTC, on which the credit can be used"
        )

    def handle(
        self, *, action: str, amount: str, reference: str, reason: str, expires: str | None, **options: Any
    ) -> None:
        workspace = workspace_named(options["workspace"])
        is_new = change_credit(
            workspace=workspace,
            kind=_KINDS[action],
            amount=parse_amount(amount, signed=True),
            reference=reference,
            reason=reason,
            operator=current_operator(),
            expires_at=parse_expiry(expires),
        )
        outcome = "Posted." if is_new else "That reference was posted before, so nothing changed."
        self.stdout.write(f"{outcome} {workspace} has {display(balance_of(workspace).available)} available.")
