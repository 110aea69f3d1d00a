"""The base class of the management commands that read or print amounts of money."""

import os
from typing import Any

from django.core.management import BaseCommand

from billing.ledger.currency import follow_ledger_currency


class MoneyCommand(BaseCommand):
    def execute(self, *arguments: Any, **options: Any) -> Any:
        follow_ledger_currency(is_set=bool(os.environ.get("SANDGLASS_CURRENCY", "").strip()))
        return super().execute(*arguments, **options)
