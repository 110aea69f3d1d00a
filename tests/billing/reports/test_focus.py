"""The FOCUS export, over a history with every kind of credit."""

import re
import uuid
from collections import Counter
from datetime import timedelta
from decimal import Decimal

import pytest
from django.core.management import call_command
from django.utils import timezone

from billing.metering import meters
from billing.subjects import Subject
from tests.support.money import post, rows_of, spend
from tests.support.team import Api, Team

# The columns that FOCUS 1.3 makes mandatory, and the two that it has replaced.
MANDATORY = """
    BilledCost BillingAccountId BillingAccountName BillingCurrency BillingPeriodEnd BillingPeriodStart ChargeCategory
    ChargeClass ChargeDescription ChargePeriodEnd ChargePeriodStart ContractedCost EffectiveCost HostProviderName
    InvoiceIssuerName ListCost PricingQuantity PricingUnit ServiceCategory ServiceName ServiceProviderName
    ProviderName PublisherName
"""


@pytest.fixture
def api(clock, database, settings):
    """March has 0.36 of allowance and 8 of bought credit, and ends 0.15 in arrears, which April's allowance pays."""
    settings.ALLOWANCE_MINUTES, settings.WELCOME_CREDIT = 100, "0"
    team = Team.found()
    workspace, drive = team.workspace, Subject(uuid.uuid4(), "cache", "admin@example.com", {}, "drive")
    call_command("set_prices", reads_included=100)
    post(workspace, "grant", 5, expires_at=timezone.now() + timedelta(days=1))
    spend(clock, workspace, 1000, "16vcpu-64gb", labels={"team": "web"})
    clock.advance(2 * 86400)
    post(workspace, "grant", 4)
    post(workspace, "refund", 1)
    meters.charge_traffic(
        workspace.id, drive, read_bytes=2200 * 10**9, written_bytes=0, since=timezone.now(), token_id=None
    )
    clock.move_to(2027, 4, 2)
    return Api(team.finance)


def sums(rows, column):
    totals = Counter()
    for row in rows:
        totals[row["ChargeCategory"]] += Decimal(row[column])
    return {category: f"{total.normalize():f}" for category, total in totals.items()}


def test_bought_credit_is_billed_once_and_its_use_is_an_effective_cost(api):
    rows = rows_of(api, "format=focus&month=2027-03")

    assert sums(rows, "BilledCost") == {
        "Purchase": "8",
        "Usage": "0.36",
        "Credit": "-0.36",
        "Adjustment": "0",
    }
    assert sums(rows, "EffectiveCost") == {
        "Purchase": "0",
        "Usage": "3.63",
        "Credit": "-0.36",
        "Adjustment": "4.88",
    }


def test_billed_and_effective_cost_agree_once_no_bought_credit_is_left(api):
    rows = rows_of(api, "format=focus&from=2027-03-01&to=2027-04-30")

    assert [sum(Decimal(row[column]) for row in rows) for column in ("BilledCost", "EffectiveCost")] == [8, 8]


def test_list_cost_is_price_times_quantity_also_where_an_amount_is_included(api):
    rows = rows_of(api, "format=focus&month=2027-03")

    for row in rows:
        assert set(MANDATORY.split()) <= set(row)
        assert re.fullmatch(r"2027-03-\d\dT\d\d:\d\d:\d\dZ", row["ChargePeriodStart"])
        if row["ListUnitPrice"]:
            assert Decimal(row["ListUnitPrice"]) * Decimal(row["PricingQuantity"]) == Decimal(row["ListCost"])
    (reads,) = (row for row in rows if row["SkuId"] == "reads")
    assert (Decimal(reads["ListCost"]), reads["EffectiveCost"]) == (Decimal("3.3"), "3.15")


def test_a_range_or_a_selection_has_only_its_own_purchases(api):
    assert sums(rows_of(api, "format=focus&from=2027-03-10&to=2027-03-10"), "BilledCost")["Purchase"] == "5"
    assert set(sums(rows_of(api, "format=focus&month=2027-03&by=label&key=team=web"), "BilledCost")) == {
        "Usage",
        "Credit",
    }
