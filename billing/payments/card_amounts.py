"""The amounts that Stripe can charge in the installation's currency, and Stripe's units for them."""

from decimal import Decimal

from django.conf import settings

from common.errors import ApiError

MAX_TOP_UP = 100_000

# Stripe's minimum charges, rounded up, for the currencies in which the minimum is above 1.
_MINIMUMS = {
    2: "AED MYR PLN RON",
    3: "DKK NOK SEK",
    4: "HKD",
    10: "MXN THB",
    15: "CZK",
    50: "JPY KRW",
    175: "HUF",
}
# Stripe counts all other currencies in hundredths.
_UNITS_PER_ONE = {
    1: "BIF CLP DJF GNF JPY KMF KRW MGA PYG RWF VND VUV XAF XOF XPF",
    1000: "BHD JOD KWD OMR TND",
}
# These currencies have no fractions, though Stripe counts them in hundredths.
_ALWAYS_WHOLE = ("ISK", "UGX")


def least_top_up() -> int:
    return _look_up(_MINIMUMS, default=1)


def card_units(amount: Decimal) -> int:
    """Converts an amount to Stripe's units, or raises an error if Stripe cannot charge it.

    In a currency that is counted in thousandths, the last digit has to be 0.
    """
    per_one = _look_up(_UNITS_PER_ONE, default=100)
    step = Decimal(1 if per_one == 1 or settings.CURRENCY in _ALWAYS_WHOLE else "0.01")
    if amount % step or not least_top_up() <= amount <= MAX_TOP_UP:
        message = (
            f"A top-up is from {least_top_up()} to {MAX_TOP_UP:,} {settings.CURRENCY}, in steps of {step}."
        )
        raise ApiError("invalid", message, field="amount")
    return int(amount * per_one)


def _look_up(table: dict[int, str], *, default: int) -> int:
    return next((value for value, codes in table.items() if settings.CURRENCY in codes.split()), default)
