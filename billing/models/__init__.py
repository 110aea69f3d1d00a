"""Price lists, the ledger, holds and usage. Amounts are in nanos.

The triggers in the migration `ledger_rules` make postings, entries and usage append-only, keep each account's
balance, and refuse a posting that does not add up to zero.
"""

from billing.models.alerts import Alert
from billing.models.budgets import Budget
from billing.models.ledger import (
    ON_STATEMENTS,
    OWNED,
    Account,
    Entry,
    Grant,
    Hold,
    LedgerCurrency,
    Metered,
    Posting,
    Shortage,
    Wallet,
)
from billing.models.payments import Payment
from billing.models.prices import Meter, PriceList, SizePrice
from billing.models.statements import Company, Statement
from billing.models.usage import DayTotal, Storage, Tally, Total, Usage

__all__ = [
    "ON_STATEMENTS",
    "OWNED",
    "Account",
    "Alert",
    "Budget",
    "Company",
    "DayTotal",
    "Entry",
    "Grant",
    "Hold",
    "LedgerCurrency",
    "Meter",
    "Metered",
    "Payment",
    "Posting",
    "PriceList",
    "Shortage",
    "SizePrice",
    "Statement",
    "Storage",
    "Tally",
    "Total",
    "Usage",
    "Wallet",
]
