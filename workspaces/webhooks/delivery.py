"""Sends what is due, signed as the Standard Webhooks specification has it, and notes what came of it."""

import asyncio
import base64
import hmac
import time
from datetime import timedelta
from typing import Any
from uuid import UUID

import httpx
from django.db import connection
from django.utils import timezone

from common.nudges import nudge
from common.outbound import WEBHOOKS
from common.refusals import Refusal
from common.sealing import unseal
from workspaces.models import Delivery, Webhook

TIMEOUT_SECONDS = 10
# The pauses after each failure, in seconds. They come to about a day.
PAUSES = [5, 60, 600, 3600, 4 * 3600, 8 * 3600, 12 * 3600]
KEPT_ATTEMPTS = 20
# However many receivers hang, they take up no more of the worker's threads than this.
MAX_AT_ONCE = 6
TURN = timedelta(seconds=60)


def claim_webhooks() -> list[UUID]:
    """Each goes to one worker at a time, which keeps its events in order until one fails."""
    now = timezone.now()
    free = Webhook.objects.exclude(busy_until__gt=now)
    due = free.filter(deliveries__due_at__lte=now).distinct()
    # Those served longest ago go first, so a long queue does not keep the others waiting.
    if not (ids := list(due.order_by("busy_until").values_list("id", flat=True)[:MAX_AT_ONCE])):
        return []

    room = max(MAX_AT_ONCE - Webhook.objects.filter(busy_until__gt=now).count(), 0)
    return [pk for pk in ids[:room] if free.filter(id=pk).update(busy_until=now + TURN)]


def deliver_due(webhook_id: UUID) -> None:
    """A failure ends the turn."""
    due = (
        Delivery.objects.filter(webhook_id=webhook_id)
        .select_related("webhook")
        .order_by("due_at", "created_at")
    )
    deadline = time.monotonic() + TURN.total_seconds() / 3
    try:
        while time.monotonic() < deadline and (delivery := due.filter(due_at__lte=timezone.now()).first()):
            if not _attempt(delivery):
                return
    finally:
        Webhook.objects.filter(id=webhook_id).update(busy_until=timezone.now())


def _attempt(delivery: Delivery) -> bool:
    connection.close()
    began = time.monotonic()
    try:
        status = _post(delivery, **unseal(delivery.webhook.sealed))
        error = None if 200 <= status < 300 else f"It answered {status}."
    except Refusal as refusal:
        status, error = None, refusal.message

    now, count = timezone.now(), len(delivery.attempts)
    milliseconds = round((time.monotonic() - began) * 1000)
    attempt = {"at": now.isoformat(), "status": status, "error": error, "milliseconds": milliseconds}
    Delivery.objects.filter(id=delivery.id).update(
        attempts=[*delivery.attempts, attempt][-KEPT_ATTEMPTS:],
        delivered_at=None if error else now,
        due_at=now + timedelta(seconds=PAUSES[count]) if error and count < len(PAUSES) else None,
    )
    nudge(delivery.webhook.workspace_id)
    return not error


def _post(delivery: Delivery, *, url: str, secret: str) -> int:
    timestamp, key = str(int(time.time())), base64.b64decode(secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{delivery.id}.{timestamp}.{delivery.body}".encode(), "sha256")
    target = httpx.URL(url)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": str(delivery.id),
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        return asyncio.run(_request(target, content=delivery.body, headers=headers))
    except (TimeoutError, httpx.TimeoutException):
        raise Refusal("unavailable", f"It did not answer within {TIMEOUT_SECONDS} seconds.") from None
    except (httpx.HTTPError, OSError) as error:
        raise Refusal(
            "unavailable", f"The connection failed: {str(error)[:200] or type(error).__name__}"
        ) from None


async def _request(url: httpx.URL, **request: Any) -> int:
    """The answer's body is not read."""
    async with (
        asyncio.timeout(TIMEOUT_SECONDS),
        WEBHOOKS.client(timeout_seconds=TIMEOUT_SECONDS) as client,
        client.stream("POST", url, **request) as response,
    ):
        return response.status_code
