"""Keeps the installation to the one currency that its ledger is in, since amounts are never converted."""

from django.conf import settings

from billing.models import LedgerCurrency
from common.errors import ApiError


def require_ledger_currency() -> None:
    """For start-up, after the migrations. The first start records the currency, and no later one may differ."""
    recorded, _ = LedgerCurrency.objects.get_or_create(pk=1, defaults={"code": settings.CURRENCY})
    _refuse_other_than(recorded.code)


def follow_ledger_currency(*, is_set: bool) -> None:
    """For a command, whose shell may lack the portal's settings. It never records a currency.

    Without `SANDGLASS_CURRENCY` the command takes the ledger's currency, and with another it is refused.
    """
    if recorded := LedgerCurrency.objects.first():
        if not is_set:
            settings.CURRENCY = recorded.code
        _refuse_other_than(recorded.code)


def _refuse_other_than(code: str) -> None:
    if code != settings.CURRENCY:
        raise ApiError(
            "conflict",
            f"The ledger is kept in {code}, but the currency is set to {settings.CURRENCY}. "
            f"Amounts are not converted, so set SANDGLASS_CURRENCY={code}.",
        )
