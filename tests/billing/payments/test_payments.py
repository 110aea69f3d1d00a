"""Top-ups, with Stripe's own library against a stand-in on loopback."""

import hashlib
import hmac
import json
import time

import pytest
from django.test import Client

from billing.models import Payment, Posting
from billing.money import to_nanos
from billing.wallets import balance_of
from tests.support.money import post, spend
from tests.support.stripe import stripe_stand_in
from tests.support.team import Api, browser_of
from tests.support.waiting import at_once

SECRET = "a webhook secret"


@pytest.fixture
def stripe(settings, team):
    """Finance has just opened a checkout for 25.50."""
    with stripe_stand_in() as server:
        settings.STRIPE_SECRET_KEY, settings.STRIPE_WEBHOOK_SECRET = "a key", SECRET
        settings.STRIPE_API_BASE = server.url
        response = browser_of(team.finance).post("/w/acme/billing/top-up", {"amount": "25.50"})
        assert response["Location"] == f"{server.url}/checkout"
        yield server


def send(kind, subject, secret=SECRET, age=0):
    body, moment = (
        json.dumps({"object": "event", "type": kind, "data": {"object": subject}}),
        int(time.time()) - age,
    )
    signature = hmac.new(secret.encode(), f"{moment}.{body}".encode(), hashlib.sha256).hexdigest()
    headers = {"Stripe-Signature": f"t={moment},v1={signature}"}
    return (
        Client(enforce_csrf_checks=True)
        .post("/api/v1/billing/stripe", body, "application/json", headers=headers)
        .status_code
    )


def refund(cents, status="succeeded", id="re_1", intent="pi_1"):
    return {"object": "refund", "id": id, "amount": cents, "status": status, "payment_intent": intent}


def bought(team):
    return balance_of(team.workspace).prepaid - to_nanos("1.00")


def test_a_payment_is_credited_once_however_often_it_is_announced(team, stripe):
    assert (stripe.order["line_items[0][price_data][unit_amount]"], stripe.order["mode"], bought(team)) == (
        "2550",
        "payment",
        0,
    )
    kinds = ["checkout.session.completed", "checkout.session.async_payment_succeeded"] * 2

    assert at_once(*(lambda kind=kind: send(kind, stripe.session) for kind in kinds)) == [200] * 4

    assert (bought(team), Posting.objects.filter(key__startswith="stripe:").count()) == (to_nanos("25.50"), 1)
    assert "is credited" in browser_of(team.finance).get(stripe.order["success_url"]).text


def test_forged_old_unpaid_and_foreign_events_credit_nothing(team, stripe):
    kind, session = "checkout.session.completed", stripe.session

    assert [send(kind, session, secret="a guess"), send(kind, session, age=600)] == [400, 400]
    assert [
        send(kind, session | change) for change in ({"payment_status": "unpaid"}, {"id": "cs_other"})
    ] == [200, 200]
    assert send("refund.created", refund(100, intent="pi_other")) == 200
    assert bought(team) == 0


def test_refunds_count_once_even_when_they_overtake_the_payment(team, stripe):
    at_once(*[lambda: send("refund.created", refund(1000))] * 2)
    send("checkout.session.completed", stripe.session)
    send("refund.updated", refund(1000))
    send("refund.created", refund(50, id="re_2"))

    assert bought(team) == to_nanos("15.00")


@pytest.mark.parametrize("statuses", [["pending", "failed"], ["failed", "pending"]])
def test_a_failed_refund_leaves_the_credit(team, stripe, statuses):
    send("checkout.session.completed", stripe.session)

    for status in statuses:
        send("refund.updated", refund(2550, status))

    assert bought(team) == to_nanos("25.50")


def test_a_refund_of_spent_credit_is_owed_and_paid_from_the_next(clock, team, stripe):
    send("checkout.session.completed", stripe.session)
    spend(clock, team.workspace, 21_250, "16vcpu-64gb")

    send("refund.created", refund(2550))

    assert (balance_of(team.workspace).available, balance_of(team.workspace).arrears) == (0, to_nanos("2.00"))
    post(team.workspace, "grant", 5)
    assert (balance_of(team.workspace).available, balance_of(team.workspace).arrears) == (to_nanos("3.00"), 0)


def test_admins_cannot_buy_and_odd_amounts_are_refused(team, stripe):
    assert Api(team.admin).call("POST", "/billing/top-ups", {"amount": "10"}).status_code == 403
    assert {
        Api(team.owner).call("POST", "/billing/top-ups", {"amount": text}).status_code
        for text in ("0.5", "10.005", "-5")
    } == {400}


def test_without_keys_the_page_says_whom_to_ask(team, settings):
    settings.BILLING_CONTACT = "it@example.com"

    assert "Ask it@example.com for more credit" in browser_of(team.finance).get("/w/acme/billing/").text
    assert send("checkout.session.completed", {}, secret="") == 404


def test_a_checkout_turns_managed_payments_off_and_puts_any_tax_on_top(stripe):
    assert stripe.order.get("managed_payments[enabled]", "").lower() == "false"
    assert stripe.order["line_items[0][price_data][tax_behavior]"] == "exclusive"


@pytest.mark.parametrize(
    ("currency", "refused", "taken", "units"),
    [
        ("JPY", "49", "50", "50"),
        ("HUF", "174", "175.50", "17550"),
        ("ISK", "500.50", "500", "50000"),
        ("UGX", "5000.01", "5000", "500000"),
        ("KWD", "5.124", "5.12", "5120"),
    ],
)
def test_a_top_up_follows_stripes_rules_for_its_currency(
    team, stripe, settings, currency, refused, taken, units
):
    settings.CURRENCY = currency

    answers = [
        Api(team.owner).call("POST", "/billing/top-ups", {"amount": text}) for text in (refused, taken)
    ]

    assert [answer.status_code for answer in answers] == [400, 201]
    assert stripe.order["line_items[0][price_data][unit_amount]"] == units


def test_an_amount_that_stripe_finds_too_small_is_called_that(team, stripe):
    stripe.error_code = "amount_too_small"

    answer = Api(team.owner).call("POST", "/billing/top-ups", {"amount": "1"})

    assert (answer.status_code, "as small as that" in answer.json()["message"]) == (400, True)


@pytest.mark.parametrize("is_total_recorded", [True, False])
def test_a_refund_with_tax_takes_back_its_share_of_the_credit(team, stripe, is_total_recorded):
    stripe.session["amount_total"] = 3060
    send("checkout.session.completed", stripe.session)
    if not is_total_recorded:
        Payment.objects.update(total_units=None)

    send("refund.created", refund(1200))
    assert bought(team) == to_nanos("15.50")
    send("refund.created", refund(1860, id="re_2"))
    assert (bought(team), balance_of(team.workspace).arrears) == (0, 0)


def test_a_dispute_takes_the_credit_until_it_is_won(team, stripe):
    send("checkout.session.completed", stripe.session)
    dispute = {"object": "dispute", "id": "du_1", "amount": 2600, "payment_intent": "pi_1"}

    left = []
    for change in ("withdrawn", "withdrawn", "reinstated", "withdrawn", "reinstated"):
        send(f"charge.dispute.funds_{change}", dispute)
        left.append(bought(team))

    assert left == [0, 0, *[to_nanos("25.50")] * 3]
