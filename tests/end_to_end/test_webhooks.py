"""Webhooks, delivered by a real worker."""

from standardwebhooks import Webhook as Verifier

from sandglass import Sandbox
from tests.support.waiting import eventually


def test_the_worker_delivers_a_webhook_and_retries_it(live, receiver):
    receiver.status = 503
    webhook = live.client.add_webhook(receiver.url, events=["sandbox.running"])
    Sandbox.create(client=live.client, name="announced", size="1vcpu-2gb")
    eventually(lambda: receiver.requests)
    receiver.status = 200

    eventually(lambda: live.client.deliveries(webhook.id).deliveries[0].state == "delivered")

    _, headers, body = receiver.requests[-1]
    assert Verifier(webhook.secret).verify(body, headers)["data"]["name"] == "announced"
    assert [attempt["status"] for attempt in live.client.deliveries(webhook.id).deliveries[0].attempts] == [
        503,
        200,
    ]
