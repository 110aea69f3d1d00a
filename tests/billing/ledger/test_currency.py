"""The ledger stays in the currency that it began with."""

import pytest
from django.core.management import call_command
from django.db import DatabaseError

from billing.ledger.currency import require_ledger_currency
from billing.models import LedgerCurrency, Posting
from common.errors import ApiError


@pytest.fixture
def in_euros(team, settings):
    settings.CURRENCY = "EUR"
    require_ledger_currency()


def test_a_start_with_another_currency_is_refused_and_changes_nothing(in_euros, settings):
    settings.CURRENCY = "JPY"
    with pytest.raises(ApiError, match="set SANDGLASS_CURRENCY=EUR"):
        require_ledger_currency()

    settings.CURRENCY = "EUR"
    require_ledger_currency()
    with pytest.raises(DatabaseError):
        LedgerCurrency.objects.update(code="JPY")


def test_a_command_without_the_setting_takes_the_ledgers_currency(in_euros, settings, capsys):
    settings.CURRENCY = "USD"

    with pytest.raises(ApiError, match="not in EUR"):
        call_command("credit", "grant", "acme", "20 USD", reference="INV-1")
    call_command("credit", "grant", "acme", "20 EUR", reference="INV-1")

    assert "€28.20 available" in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments", [["credit", "grant", "acme", "500", "--reference=INV-1"], ["set_prices", "--rate=1"]]
)
def test_a_command_that_is_set_to_another_currency_is_refused(in_euros, settings, monkeypatch, arguments):
    settings.CURRENCY = "JPY"
    monkeypatch.setenv("SANDGLASS_CURRENCY", "JPY")

    with pytest.raises(ApiError, match="kept in EUR"):
        call_command(*arguments)
    assert not Posting.objects.filter(key__startswith="operator:").exists()


def test_a_command_records_no_currency(team):
    call_command("set_allowance", "acme", "10")

    assert not LedgerCurrency.objects.exists()
