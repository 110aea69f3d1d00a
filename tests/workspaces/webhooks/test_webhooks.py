"""Webhooks, delivered to a real server on loopback."""

import asyncio
import socket
from ipaddress import ip_address, ip_network
from unittest.mock import Mock

import pytest
from django.utils import timezone
from standardwebhooks import Webhook as Verifier

from common.errors import ApiError
from common.outbound import WEBHOOKS
from sandboxes.lifecycle.actions import delete_sandbox, stop_sandbox
from tests.support.money import post, spend
from tests.support.sandboxes import create
from workspaces.models import AuditEvent
from workspaces.sweeps import sweep_webhooks
from workspaces.webhooks import actions, delivery
from workspaces.webhooks.actions import add_webhook, redeliver, send_test
from workspaces.webhooks.models import Delivery


@pytest.fixture
def hook(team, receiver, settings, eager_tasks):
    settings.WEBHOOKS_INTERNAL = [ip_network("127.0.0.1")]
    return lambda url=f"{receiver.url}/in?key=1", events=(): add_webhook(
        actor=team.admin, url=url, events=events
    )


def test_events_arrive_in_order_and_signed(team, fake_host, receiver, hook):
    _, secret = hook()
    sandbox = create(team.admin, name="box")
    create(team.outsider)
    delete_sandbox(actor=team.admin, sandbox=stop_sandbox(actor=team.admin, sandbox=sandbox))
    post(team.workspace, "grant", "5")

    sweep_webhooks()
    sweep_webhooks()

    assert receiver.events == ["sandbox.running", "sandbox.stopped", "sandbox.deleted", "credit.added"]
    path, headers, body = receiver.requests[0]
    assert (path, Verifier(secret).verify(body, headers)["data"]["name"]) == ("/in?key=1", "box")


def test_a_webhook_gets_only_what_it_asked_for_and_an_alert_once(clock, team, receiver, hook):
    hook(events=["credit.low"])
    post(team.workspace, "refund", "1")
    spend(clock, team.workspace, 1850 * 60 // 8, "16vcpu-64gb")
    spend(clock, team.workspace, 60)

    sweep_webhooks()

    assert receiver.events == ["credit.low"]


def next_attempt(clock):
    """Moves to the time when something is due, and returns how many seconds that took."""
    due_at = min(Delivery.objects.exclude(due_at=None).values_list("due_at", flat=True))
    clock.advance(seconds := max((due_at - timezone.now()).total_seconds(), 0))
    sweep_webhooks()
    return seconds


@pytest.mark.parametrize("status", [500, 307])
def test_a_failure_is_retried_for_days_and_then_the_webhook_is_disabled_and_admins_are_told(
    clock, team, receiver, hook, mailoutbox, status
):
    webhook, receiver.status = hook()[0], status
    sent = send_test(actor=team.admin, webhook=webhook)

    pauses = []
    while not mailoutbox and len(pauses) < 20:
        pauses.append(next_attempt(clock))

    assert len(receiver.requests) == 10
    assert 3 < sum(pauses) / 86400 < 4
    assert {request.headers["webhook-id"] for request in receiver.requests} == {str(sent.id)}
    (email,) = mailoutbox
    assert set(email.to) == {team.owner.user.email, team.admin.user.email}
    assert "for 3 days" in email.body
    assert "key=1" not in email.body


def test_retries_of_events_that_failed_together_are_spread_out(clock, team, receiver, hook):
    webhook, receiver.status = hook()[0], 500
    for _ in range(4):
        send_test(actor=team.admin, webhook=webhook)
        sweep_webhooks()

    assert len(receiver.requests) == len(set(Delivery.objects.values_list("due_at"))) == 4


def test_one_event_that_is_never_accepted_fails_alone_and_can_be_sent_by_hand(clock, team, receiver, hook):
    webhook, receiver.status = hook()[0], 500
    refused = send_test(actor=team.admin, webhook=webhook)
    for _ in range(9):
        next_attempt(clock)
    receiver.status = 200
    send_test(actor=team.admin, webhook=webhook)
    next_attempt(clock)
    receiver.status = 500
    next_attempt(clock)
    assert Delivery.objects.get(id=refused.id).state == "failed"

    receiver.status = 200
    redeliver(actor=team.admin, webhook=webhook, delivery_id=refused.id)
    sweep_webhooks()
    assert Delivery.objects.get(id=refused.id).state == "delivered"


def test_410_disables_a_webhook_and_its_events_wait_until_it_is_enabled(
    clock, team, receiver, hook, mailoutbox
):
    webhook, receiver.status = hook()[0], 410
    for _ in range(3):
        post(team.workspace, "grant", "5")
        sweep_webhooks()
        clock.advance(3600)
    assert (len(receiver.requests), len(mailoutbox)) == (1, 1)
    with pytest.raises(ApiError, match="Enable it first"):
        send_test(actor=team.admin, webhook=actions.find_webhook(team.admin, webhook.id))

    receiver.status = 200
    actions.enable_webhook(actor=team.admin, webhook=webhook)
    sweep_webhooks()

    assert [each.state for each in Delivery.objects.all()] == ["delivered"] * 3
    logged = AuditEvent.objects.filter(action__startswith="webhook").values_list("action", flat=True)
    assert sorted(logged) == ["webhook.create", "webhook.disable", "webhook.enable"]


def test_the_email_is_sent_later_if_the_mail_server_is_down(
    clock, team, receiver, hook, mailoutbox, settings
):
    webhook, receiver.status = hook()[0], 410
    send_test(actor=team.admin, webhook=webhook)
    working, settings.EMAIL_BACKEND = settings.EMAIL_BACKEND, "django.core.mail.backends.smtp.EmailBackend"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings.EMAIL_HOST, settings.EMAIL_PORT = closed.getsockname()
        sweep_webhooks()

    settings.EMAIL_BACKEND = working
    clock.advance(3600)
    sweep_webhooks()
    sweep_webhooks()

    assert (len(receiver.requests), len(mailoutbox)) == (1, 1)


@pytest.mark.parametrize(
    ("status", "retry_after", "seconds"),
    [
        (503, "900", 900),
        (429, "Wed, 10 Mar 2027 12:20:00 GMT", 1200),
        (429, "9" * 5000, 86400),
        (429, "soon", 60),
        (502, "", 60),
    ],
    ids=["seconds", "date", "too long", "unreadable", "none"],
)
def test_a_busy_receiver_gets_nothing_for_as_long_as_it_asks(
    clock, team, receiver, hook, status, retry_after, seconds
):
    hook()
    receiver.status, receiver.headers = status, {"Retry-After": retry_after}
    post(team.workspace, "grant", "5")
    sweep_webhooks()

    receiver.status = 200
    clock.advance(seconds - 1)
    post(team.workspace, "grant", "5")
    sweep_webhooks()
    assert len(receiver.requests) == 1

    clock.advance(1)
    sweep_webhooks()
    assert len(receiver.requests) == 3


def test_an_event_never_overtakes_an_earlier_one_about_the_same_sandbox(team, fake_host, receiver, hook):
    hook()
    receiver.status = 500
    sandbox = create(team.admin)
    sweep_webhooks()

    receiver.status = 200
    post(team.workspace, "grant", "5")
    stop_sandbox(actor=team.admin, sandbox=sandbox)
    sweep_webhooks()

    assert receiver.events[1:] == ["credit.added", "sandbox.running", "sandbox.stopped"]


def test_a_receiver_has_15_seconds_to_answer(team, hook, monkeypatch):
    # Only this module is watched, since the SDK's thread sets timeouts of its own.
    monkeypatch.setattr(delivery, "asyncio", watched := Mock(wraps=asyncio))
    send_test(actor=team.admin, webhook=hook()[0])

    sweep_webhooks()

    watched.timeout.assert_called_once_with(15)


def test_a_receiver_that_hangs_is_given_up_on(team, hook, monkeypatch):
    monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        send_test(actor=team.admin, webhook=hook(f"http://127.0.0.1:{silent.getsockname()[1]}")[0])
        sweep_webhooks()

    assert "did not answer" in Delivery.objects.get().attempts[0]["error"]


def test_a_name_is_judged_again_at_each_delivery(team, receiver, hook, settings):
    webhook, _ = hook(receiver.url.replace("127.0.0.1", "localhost"))
    send_test(actor=team.admin, webhook=webhook)
    sweep_webhooks()
    assert receiver.requests[0].headers["Host"].startswith("localhost:")

    settings.WEBHOOKS_INTERNAL = []
    refused = send_test(actor=team.admin, webhook=webhook)
    sweep_webhooks()
    assert len(receiver.requests) == 1
    assert "internal address" in Delivery.objects.get(id=refused.id).attempts[0]["error"]


@pytest.mark.parametrize(
    "host", ["localhost", "a.localhost.", "127.1", "2130706433", "0x7f.1", "[::1]", "[::ffff:127.0.0.1]", "0"]
)
def test_loopback_is_refused_however_it_is_spelt(host):
    with pytest.raises(ApiError, match="internal address"):
        WEBHOOKS.clean_url(f"http://{host}/hook")


def test_which_addresses_count_as_internal():
    internal = (
        "10.0.0.1 100.64.0.1 169.254.169.254 168.63.129.16 198.19.0.2 224.0.0.1 fd00::1 fe80::1 "
        "64:ff9b::a00:1 2002:a00:1::"
    )

    assert not any(WEBHOOKS.is_permitted(ip_address(text)) for text in internal.split())
    assert all(WEBHOOKS.is_permitted(ip_address(text)) for text in ("11.2.0.1", "2600::1"))
