"""Reads an amount of money as people type it."""

import re
from decimal import Decimal

from common.refusals import Refusal, quoted

MAX_AMOUNT = Decimal(10_000_000)

_AMOUNT = re.compile(r"([-+]?)[$€£]?((?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]{1,12})?(?:\.[0-9]{1,9})?)")


def parse_amount(text: str, *, field: str = "amount", signed: bool = False) -> Decimal:
    """A comma only ever separates thousands, so "1,50" is refused and never taken for 150."""
    match = _AMOUNT.fullmatch(text.strip().replace("−", "-"))
    if not match or not match[2] or (match[1] == "-" and not signed):
        raise Refusal(
            "invalid", f"{quoted(text)} is not an amount. Write it like 25 or 1,250.50.", field=field
        )

    amount = Decimal(match[1] + match[2].replace(",", ""))
    if abs(amount) > MAX_AMOUNT:
        raise Refusal("invalid", f"An amount is at most {MAX_AMOUNT:,}.", field=field)
    return amount


def parse_multiplier(text: str) -> Decimal:
    return parse_amount(text.strip().rstrip("x×"), field="multiplier")
