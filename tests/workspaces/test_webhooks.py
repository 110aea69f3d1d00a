"""Webhooks, delivered to a real server on loopback."""

import socket
from ipaddress import ip_address, ip_network

import pytest
from standardwebhooks import Webhook as Verifier

from common.outbound import WEBHOOKS
from common.refusals import Refusal
from sandboxes.actions.lifecycle import delete_sandbox, stop_sandbox
from tests.support.money import post, spend
from tests.support.sandboxes import create
from workspaces.models import Delivery
from workspaces.sweeps import sweep_webhooks
from workspaces.webhooks import delivery
from workspaces.webhooks.actions import add_webhook, redeliver, send_test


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


@pytest.mark.parametrize("status", [500, 307])
def test_a_failure_is_retried_for_a_day_and_can_then_be_sent_by_hand(clock, team, receiver, hook, status):
    webhook, receiver.status = hook()[0], status
    sent = send_test(actor=team.admin, webhook=webhook)

    for pause in (0, *delivery.PAUSES, 86400):
        clock.advance(pause)
        sweep_webhooks()
        sweep_webhooks()
    assert (len(receiver.requests), Delivery.objects.get().state) == (8, "failed")

    receiver.status = 200
    redeliver(actor=team.admin, webhook=webhook, delivery_id=sent.id)
    sweep_webhooks()
    assert Delivery.objects.get().state == "delivered"
    assert {request.headers["webhook-id"] for request in receiver.requests} == {str(sent.id)}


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
    with pytest.raises(Refusal, match="internal address"):
        WEBHOOKS.clean_url(f"http://{host}/hook")


def test_which_addresses_count_as_internal():
    internal = (
        "10.0.0.1 100.64.0.1 169.254.169.254 168.63.129.16 198.19.0.2 224.0.0.1 fd00::1 fe80::1 "
        "64:ff9b::a00:1 2002:a00:1::"
    )

    assert not any(WEBHOOKS.is_permitted(ip_address(text)) for text in internal.split())
    assert all(WEBHOOKS.is_permitted(ip_address(text)) for text in ("11.2.0.1", "2600::1"))
