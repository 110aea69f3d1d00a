"""Queues an event for each webhook that subscribes to it. Call `emit` inside the transaction that makes the change."""

import json
from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.core.serializers.json import DjangoJSONEncoder
from django.utils import timezone

from workspaces.webhooks.models import Delivery, Webhook

EVENTS = [
    *("sandbox.running", "sandbox.stopped", "sandbox.failed", "sandbox.deleted", "sandbox.expired"),
    *("sandbox.paused", "sandbox.expiring"),
    *("credit.added", "credit.removed", "credit.low", "credit.exhausted", "budget.warning", "budget.reached"),
    "spending.unusual",
    "task.ended",
    "image.ended",
]


def emit(workspace_id: UUID, event: str, **data: Any) -> None:
    assert event in EVENTS
    webhooks = Webhook.objects.filter(workspace_id=workspace_id).select_related("workspace")
    queue_deliveries((webhook for webhook in webhooks if event in (webhook.events or EVENTS)), event, data)


def queue_deliveries(webhooks: Iterable[Webhook], event: str, data: dict[str, Any]) -> list[Delivery]:
    now = timezone.now()
    # The subject is a sandbox's or a task's id, or else a topic like "credit". A test has none, so it never waits.
    subject = "" if event == "test" else str(data.get("id") or event.partition(".")[0])

    def delivery(webhook: Webhook) -> Delivery:
        body = {"type": event, "timestamp": now, "workspace": webhook.workspace.name, "data": data}
        text = json.dumps(body, cls=DjangoJSONEncoder)
        return Delivery(webhook=webhook, event=event, subject=subject, body=text, due_at=now)

    return Delivery.objects.bulk_create(map(delivery, webhooks))
