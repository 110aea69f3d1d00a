"""The base class of the management commands that read or print amounts of money."""

import os
from typing import Any

from billing.ledger.currency import follow_ledger_currency
from workspaces.management.base import OperatorCommand


class MoneyCommand(OperatorCommand):
    def execute(self, *arguments: Any, **options: Any) -> Any:
        follow_ledger_currency(is_set=bool(os.environ.get("SANDGLASS_CURRENCY", "").strip()))
        return super().execute(*arguments, **options)
