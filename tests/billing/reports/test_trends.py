"""Spending over a range of days, what changed, and the alert about an unusual day."""

import html
import re
from datetime import date
from decimal import Decimal
from uuid import uuid4

import pytest
from django.core import mail

from billing import sweeps
from billing.metering import meters
from billing.periods import Period
from billing.subjects import Subject
from tests.support.money import post, rows_of, spend
from tests.support.team import Api, browser_of


@pytest.fixture
def history(clock, team):
    """March and April, in which the team `ml` grew. Each thousand seconds cost 0.06."""
    post(team.workspace, "grant", "100")
    for month, day, name, seconds in [
        (3, 11, "web", 2000),
        (3, 12, "ml", 1000),
        (4, 2, "web", 1000),
        (4, 20, "ml", 6000),
    ]:
        clock.move_to(2027, month, day, 9)
        spend(clock, team.workspace, seconds, labels={"team": name}, creator=f"{name}@example.com")
    spend(clock, team.workspace, 1000, "1vcpu-2gb")
    drive = Subject(uuid4(), "cache", "web@example.com", {}, "drive")
    meters.record_size(team.workspace.id, drive, 10**12, token_id=None)
    clock.advance(3600)
    meters.stop_metering(team.workspace.id, drive.id)
    clock.move_to(2027, 5, 3)
    return Api(team.finance)


@pytest.mark.parametrize(
    ("period", "today", "before"),
    [
        ("2027-03-01 2027-03-31", "2027-05-01", "2027-02-01 2027-02-28"),
        ("2027-03-01 2027-03-31", "2027-03-10", "2027-02-01 2027-02-10"),
        ("2027-03-01 2027-03-31", "2027-03-30", "2027-02-01 2027-02-28"),
        ("2027-01-01 2027-03-31", "2027-05-01", "2026-10-01 2026-12-31"),
        ("2027-03-08 2027-03-14", "2027-05-01", "2027-03-01 2027-03-07"),
        ("2027-03-08 2027-03-08", "2027-03-08", "2027-03-07 2027-03-07"),
    ],
)
def test_the_period_before_is_as_long_as_what_has_passed(period, today, before):
    period, before = (Period(*map(date.fromisoformat, text.split())) for text in (period, before))

    assert period.before(date.fromisoformat(today)) == before


@pytest.mark.parametrize("by", ["size", "person", "label:team", "label:unused"])
@pytest.mark.parametrize(
    ("days", "step"),
    [
        ("month=2027-04", "day"),
        ("from=2027-03-12&to=2027-06-09", "week"),
        ("from=2026-01-15&to=2027-04-19", "month"),
    ],
)
def test_the_series_add_up_to_the_export(history, by, days, step):
    found = history.call("GET", f"/billing/spending?by={by}&{days}").json()

    exported = sum(Decimal(row["amount"]) for row in rows_of(history, days))
    assert sum(Decimal(amount) for series in found["series"] for amount in series["amounts"]) == exported
    assert (Decimal(found["total"]), found["step"]) == (exported, step)


def test_it_says_which_label_made_the_month_dearer(history):
    found = history.call("GET", "/billing/spending?month=2027-04&by=label:team").json()

    assert [series["name"] for series in found["series"]] == ["team=ml", "team=web", "No team label"]
    assert found["total_before"] == "0.18"
    assert found["changes"][:2] == [
        {"by": "label", "key": "team=ml", "before": "0.06", "now": "0.36"},
        {"by": "label", "key": "team=web", "before": "0.12", "now": "0.06"},
    ]


def test_beyond_five_series_the_rest_is_one(clock, team):
    for number in range(7):
        spend(clock, team.workspace, 100 * (number + 1), labels={"team": str(number)})

    series = Api(team.finance).call("GET", "/billing/spending?by=label:team").json()["series"]

    assert [(each["name"], each["total"]) for each in series[4:]] == [
        ("team=2", "0.018"),
        ("Others", "0.018"),
    ]


@pytest.mark.parametrize("by", ["size", "person", "label:team"])
def test_each_figure_of_the_legend_leads_to_rows_that_add_up_to_it(history, team, by):
    finance, days = browser_of(team.finance), "from=2027-03-12&to=2027-04-25"
    page = finance.get(f"/w/acme/billing/?by={by}&{days}").text
    links = re.findall(r'<li class="key [^>]*><a href="([^"]*)">', page)

    totals = [
        re.search(r'usage-total">[^<]*\$([\d.]+)', finance.get(html.unescape(link)).text)[1] for link in links
    ]

    assert totals == [
        each["total"] for each in history.call("GET", f"/billing/spending?by={by}&{days}").json()["series"]
    ]
    assert len(totals) == 3


@pytest.mark.parametrize(
    ("query", "cause"),
    [("from=2027-04-02&to=2027-04-01", "after its end"), ("from=2001-01-01&to=2027-04-01", "five years")],
)
def test_a_range_that_cannot_be_shown_is_explained_beside_the_chart(history, team, query, cause):
    page = browser_of(team.finance).get(f"/w/acme/billing/?{query}")

    assert (page.status_code, cause in page.text) == (200, True)
    assert cause in history.call("GET", f"/billing/spending?{query}").json()["message"]


def test_a_day_far_above_the_usual_is_told_once_and_an_ordinary_monday_is_not(clock, team):
    post(team.workspace, "grant", "100")

    def work(day, seconds):
        clock.move_to(2027, 3, day, 13)
        spend(clock, team.workspace, seconds, "16vcpu-64gb")
        sweeps.check_spending()
        sweeps.email_alerts()

    for day, seconds in {10: 100, 11: 3000, 12: 3000, 13: 10, 15: 3000, 16: 3000, 17: 8000}.items():
        work(day, seconds)
    assert not mail.outbox
    work(18, 9000)
    work(18, 600)

    (message,) = mail.outbox
    assert (
        "18 March is far above the usual. It has reached $4.32, where a usual day costs $1.44."
        in message.body
    )
