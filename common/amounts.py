"""Reads an amount of money as people type it, and gives the API's type for one."""

import re
from decimal import Decimal
from typing import Annotated

from django.conf import settings
from pydantic import WithJsonSchema

from common.errors import ApiError, quoted

# An exact number in a response. It is text, so that no reader takes it for a float. The SDK makes it a `Decimal`.
DecimalText = Annotated[str, WithJsonSchema({"type": "string", "format": "decimal"})]

MAX_AMOUNT = Decimal(10_000_000)
MAX_CHARACTERS = 60

# The currencies that each sign or word may stand for.
_SIGNS = {
    "$": "USD ARS AUD CAD CLP COP HKD MXN NZD SGD TWD",
    "DOLLAR": "USD AUD CAD HKD NZD SGD TWD",
    "US$": "USD",
    "€": "EUR",
    "EURO": "EUR",
    "£": "GBP",
    "POUND": "GBP",
    "¥": "JPY CNY",
    "YEN": "JPY",
    "₹": "INR",
    "₩": "KRW",
}
_CURRENCY = r"US\$|[$€£¥₹₩]|[A-Z]{3}|(?:DOLLAR|EURO|POUND)S?"
_WHOLE = r"[1-9][0-9]{0,2}(?:(?:,[0-9]{3})+|(?: [0-9]{3})+|(?:['’][0-9]{3})+)|[0-9]{1,12}"
_NUMBER = rf"(?:{_WHOLE})(?:\.[0-9]{{0,9}})?|\.[0-9]{{1,9}}"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_CURRENCY})? ?(?P<inner_sign>-?)(?P<number>{_NUMBER}) ?(?P<after>{_CURRENCY})?"
)


def parse_amount(text: str, *, field: str = "amount", signed: bool = False) -> Decimal:
    """A comma only ever separates thousands, so "1,50" is an error and is never read as 150."""
    typed = " ".join(text.split()).upper().replace("−", "-").replace("–", "-")
    match = _AMOUNT.fullmatch(typed) if len(typed) <= MAX_CHARACTERS else None
    if not match or (match["sign"] and match["inner_sign"]):
        hint = " Decimals follow a point, and a comma separates thousands." if "," in typed else ""
        raise ApiError(
            "invalid", f"{quoted(text)} is not an amount. Write it like 25 or 1,250.50.{hint}", field=field
        )
    if not all(_is_our_currency(name) for name in match.group("before", "after") if name):
        message = f"{quoted(text)} is not in {settings.CURRENCY}, the currency that is used here."
        raise ApiError("invalid", message, field=field)

    amount = Decimal(match["sign"] + match["inner_sign"] + re.sub(r"[^0-9.]", "", match["number"]))
    if amount.is_signed() and not signed:
        raise ApiError("invalid", f"{quoted(text)} is below zero, which this amount cannot be.", field=field)
    if abs(amount) > MAX_AMOUNT:
        raise ApiError("invalid", f"An amount is at most {MAX_AMOUNT:,}.", field=field)
    return amount


def parse_whole_number(text: str) -> int:
    if not re.fullmatch(_WHOLE, number := text.strip()):
        raise ApiError("invalid", f"{quoted(text)} is not a whole number.")
    return int(re.sub(r"[^0-9]", "", number))


def parse_multiplier(text: str) -> Decimal:
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{0,9})?|\.[0-9]{1,9}", number := text.strip().strip("xX× ")):
        message = f"{quoted(text)} is not a multiplier. Write it like 2 or 0.5."
        raise ApiError("invalid", message, field="multiplier")
    return Decimal(number)


def _is_our_currency(name: str) -> bool:
    return settings.CURRENCY in (name, *_SIGNS.get(name.removesuffix("S"), "").split())
