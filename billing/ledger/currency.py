"""Keeps the installation in the ledger's currency, since amounts are never converted."""

from django.conf import settings

from billing.models import LedgerCurrency
from common.errors import ApiError


def require_ledger_currency() -> None:
    """Runs at start-up, after the migrations. The first start records the currency, and later starts must match it."""
    recorded, _ = LedgerCurrency.objects.get_or_create(pk=1, defaults={"code": settings.CURRENCY})
    _require_currency(recorded.code)


def follow_ledger_currency(*, is_set: bool) -> None:
    """Sets the currency for a management command, whose shell may lack the portal's settings.

    Without `SANDGLASS_CURRENCY` the command uses the ledger's currency. With a different currency the command fails.
    This function never records a currency.
    """
    if recorded := LedgerCurrency.objects.first():
        if not is_set:
            settings.CURRENCY = recorded.code
        _require_currency(recorded.code)


def _require_currency(code: str) -> None:
    if code != settings.CURRENCY:
        raise ApiError(
            "conflict",
            f"The ledger is kept in {code}, but the currency is set to {settings.CURRENCY}. "
            f"Amounts are not converted, so set SANDGLASS_CURRENCY={code}.",
        )
