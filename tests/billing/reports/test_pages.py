"""The Billing pages name, order and explain their rows."""

import re
from dataclasses import replace
from decimal import Decimal
from uuid import uuid4

import pytest
from django.utils.html import strip_tags

from billing import clock as billing_clock
from billing.metering import holds
from billing.money import to_nanos
from billing.prices.lists import current_prices
from billing.prices.schedule import change_prices
from billing.subjects import Subject
from sandboxes.hosts.sizes import set_offered
from tests.support.forms import form_on
from tests.support.team import OPERATOR, browser_of

USAGE = "/w/acme/billing/usage/"


@pytest.fixture
def finance(clock, team):
    return browser_of(team.finance)


def begin(team, name, size="2vcpu-8gb", **terms):
    price = current_prices()[size]
    price = replace(price, tariff=replace(price.tariff, **terms))
    hold = holds.open_hold(
        team.workspace, price, Subject(uuid4(), name, "admin@example.com", {}), hold_id=uuid4()
    )
    holds.start_clock(hold, billing_clock.now())
    return hold


def run(clock, team, name, seconds, **terms):
    hold = begin(team, name, **terms)
    clock.advance(seconds)
    holds.close_hold(hold, seconds)
    return hold


def text_of(html):
    return " ".join(strip_tags(html).split())


def rows_on(browser, path):
    return [text_of(row) for row in re.findall("<tr>.*?</tr>", browser.get(path).text, re.DOTALL)[1:]]


def test_rows_are_in_the_order_of_their_times_and_show_their_price(clock, team, finance):
    long = begin(team, "long")
    clock.advance(10)
    run(clock, team, "short", 5, size="1vcpu-2gb")
    holds.close_hold(long, 15)

    short_row, long_row = rows_on(finance, USAGE)

    assert re.search(r"12:00:10 short .* \$0.108 an hour", short_row)
    assert re.search(r"12:00:00 long .* \$0.216 an hour", long_row)


@pytest.mark.parametrize(
    ("seconds", "terms", "explanations"),
    [
        (
            100,
            {"increment_seconds": 3600},
            ["Rounds the run up to 1h, as it is charged by the started hour", None],
        ),
        (0, {"minimum_seconds": 60}, ["Rounds the run up to 1m, the minimum"]),
        (1, {"minimum_seconds": 60}, ["Rounds the run up to 1m, the minimum", None]),
        (60, {"minimum_seconds": 60}, [None]),
        (100, {}, [None]),
    ],
)
def test_a_row_that_only_rounds_a_run_up_says_so(clock, team, finance, seconds, terms, explanations):
    run(clock, team, "box", seconds, **terms)

    found = [re.search("Rounds .*(?= 2vcpu)", row) for row in rows_on(finance, USAGE)]

    assert [match and match[0] for match in found] == explanations


def test_a_heading_is_in_words_even_in_a_month_without_its_usage(clock, team, finance):
    hold = run(clock, team, "box", 100)
    clock.move_to(2027, 4, 3)
    finance = browser_of(team.finance)

    def heading(query):
        return text_of(
            re.search('<h2 class="usage-total">(.*?):', finance.get(f"{USAGE}?{query}").text, re.DOTALL)[1]
        )

    assert heading(f"by=sandbox&key={hold.subject_id}") == "box"
    assert heading("by=line&key=compute:2vcpu-8gb&month=2027-03") == "Compute, 2vcpu-8gb"
    assert heading("by=day&key=2027-03-10&month=2027-03") == "10 March 2027"
    assert heading("by=meter&key=reads") == "Drive reads"


def test_another_month_keeps_every_filter_but_a_days(clock, team):
    run(clock, team, "box", 100)
    clock.move_to(2027, 4, 3)

    def link_to_april(query):
        page = browser_of(team.finance).get(f"{USAGE}?month=2027-03&{query}").text
        return re.search('href="([^"]*)" aria-label="April 2027"', page)[1]

    assert link_to_april("by=day&key=2027-03-10") == "?month=2027-04"
    assert "key=2vcpu-8gb" in link_to_april("by=size&key=2vcpu-8gb")


def test_a_reversed_range_is_explained_in_the_export_form(finance):
    form = form_on(finance, USAGE, "export")

    answer = finance.get(USAGE, form | {"from": "2027-03-20", "to": "2027-03-02"})

    assert "begins on 2027-03-20, after its end" in answer.text
    assert 'value="2027-03-20"' in answer.text
    assert "attachment" in finance.get(USAGE, form, follow=True)["Content-Disposition"]


def test_a_small_amount_reads_the_same_wherever_the_overview_shows_it(clock, team, finance):
    run(clock, team, "box", 100, nanos_per_hour=to_nanos(Decimal("0.99")))

    page = text_of(finance.get("/w/acme/billing/").text)

    assert "Spent in March$0.0275" in page
    assert "$0.03 " not in page


def test_the_prices_tab_marks_retired_sizes_and_keeps_earlier_lists(clock, team, finance):
    set_offered(operator=OPERATOR, name="1vcpu-2gb", offered=False)
    clock.advance(3600)
    change_prices(operator=OPERATOR, starts_at=None, multipliers={}, nanos_per_minute=to_nanos("0.01"))

    now, earlier = text_of(finance.get("/w/acme/billing/prices/").text).split("Earlier prices")

    assert re.findall(r"(\w+-\w+) retired", now) == ["1vcpu-2gb"]
    assert "$0.01 a minute" in now
    assert re.search(r"Until 10 March 2027, 13:00 UTC.*\$0.0036 a minute", earlier)
