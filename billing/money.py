"""Money is a whole number of nanos, billionths of the installation's currency. It is never a float."""

from decimal import ROUND_HALF_UP, Decimal

from django.conf import settings

NANOS_PER_UNIT = 10**9
NANOS_PER_CENT = 10**7

_SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£"}


def to_nanos(amount: Decimal | str) -> int:
    return int((Decimal(amount) * NANOS_PER_UNIT).to_integral_value(ROUND_HALF_UP))


def to_cents(nanos: int) -> int:
    """Half a cent rounds away from zero, as in `display`."""
    return (abs(nanos) + NANOS_PER_CENT // 2) // NANOS_PER_CENT * (-1 if nanos < 0 else 1)


def to_text(nanos: int) -> str:
    """Returns the exact amount, with at least two decimals: "1.00", "0.00042"."""
    whole, fraction = divmod(abs(nanos), NANOS_PER_UNIT)
    decimals = f"{fraction:09}".rstrip("0").ljust(2, "0")
    return f"{'-' if nanos < 0 else ''}{whole}.{decimals}"


def to_decimal(nanos: int) -> Decimal:
    return Decimal(to_text(nanos))


def display_exactly(nanos: int) -> str:
    """With every decimal that the amount has."""
    return display(nanos, len(to_text(nanos).partition(".")[2]))


def display(nanos: int, places: int | None = None) -> str:
    """Formats an amount for people. Without `places`, an amount below one unit gets up to four decimals."""
    amount = Decimal(abs(nanos)) / NANOS_PER_UNIT
    shown = places if places is not None else (4 if amount < 1 else 2)
    digits = f"{amount.quantize(Decimal(10) ** -shown, ROUND_HALF_UP):,f}"
    if places is None and shown == 4:
        digits = digits.removesuffix("0").removesuffix("0")

    symbol = _SYMBOLS.get(settings.CURRENCY)
    return ("−" if nanos < 0 and digits.strip("0.") else "") + (
        f"{symbol}{digits}" if symbol else f"{digits} {settings.CURRENCY}"
    )
