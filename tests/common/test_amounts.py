"""Amounts of money as people type them."""

from decimal import Decimal

import pytest

from common.amounts import parse_amount, parse_multiplier
from common.errors import ApiError


@pytest.mark.parametrize(
    "text",
    [
        "1250 USD",
        "usd 1250",
        "$ 1,250.00",
        "1250$",
        "US$1250",
        "$1250 USD",
        "1\xa0250",
        "1'250",
        "1250 dollars",
        "1250.",
    ],
)
def test_the_usual_ways_to_write_an_amount_agree(text):
    assert parse_amount(text) == 1250


@pytest.mark.parametrize("text", ["-3.20", "−$3.20", "$-3.20", "–3.2 USD"])
def test_a_minus_counts_on_either_side_of_the_sign_and_only_where_it_may(text):
    assert parse_amount(text, signed=True) == Decimal("-3.2")
    with pytest.raises(ApiError, match="below zero"):
        parse_amount(text)


@pytest.mark.parametrize(
    ("currency", "ours", "other"),
    [
        ("USD", "$20", "€20"),
        ("USD", "20 USD", "20 EUR"),
        ("JPY", "¥20", "$20"),
        ("CAD", "$20", "US$20"),
        ("ILS", "20 ils", "$20 ILS"),
    ],
)
def test_another_currency_is_refused(settings, currency, ours, other):
    settings.CURRENCY = currency

    with pytest.raises(ApiError, match=f"is not in {currency}"):
        parse_amount(other)
    assert parse_amount(ours) == 20


@pytest.mark.parametrize(
    "text", ["", "$", ".", "1,50", "1.250,50", "1 25", "1,250 000", "--3", "20k", "1e3", "NaN"]
)
def test_what_is_ambiguous_or_no_number_is_refused(text):
    with pytest.raises(ApiError, match="not an amount"):
        parse_amount(text, signed=True)


def test_a_multiplier_is_no_amount_of_money():
    assert {parse_multiplier(text) for text in ("0.5", ".5×", "x0.5", " 0.5 X")} == {Decimal("0.5")}
    with pytest.raises(ApiError, match="not a multiplier"):
        parse_multiplier("$2")
