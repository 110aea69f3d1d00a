"""Sends due deliveries, signed according to the Standard Webhooks specification, and records the results."""

import asyncio
import random
import time
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import httpx
import standardwebhooks
from django.db import connection
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from common.encryption import decrypt
from common.errors import ApiError
from common.notifications import notify_pages
from common.outbound import WEBHOOKS
from common.retry_after import seconds_to_wait
from workspaces.webhooks.disabling import disable, email_if_due
from workspaces.webhooks.models import Delivery, Webhook

TIMEOUT_SECONDS = 15
# The delay after each failure, in seconds. Each delay is lengthened at random by up to a fifth.
PAUSES = [5, 60, 600, *(hours * 3600 for hours in (1, 4, 8, 12, 24, 24))]
RETRY_FOR = timedelta(days=3)
# After one of these statuses a receiver gets nothing for a minute, unless its Retry-After header gives a time.
BUSY_STATUSES = (429, 502, 504)
BUSY_SECONDS, MAX_BUSY_SECONDS = 60, 86400
KEPT_ATTEMPTS = 20
# However many receivers hang, they occupy no more than this number of the worker's threads.
MAX_AT_ONCE = 6
TURN = timedelta(seconds=60)


def claim_webhooks() -> list[UUID]:
    """Claims webhooks that have work due, so that only one worker at a time serves each."""
    now = timezone.now()
    free = Webhook.objects.exclude(busy_until__gt=now)
    has_due = Exists(Delivery.objects.filter(webhook=OuterRef("id"), due_at__lte=now))
    due = free.filter(Q(has_due, disabled_at=None) | Q(is_email_due=True), paused_until__lte=now)
    # The webhooks served longest ago go first, so one long queue does not keep the others waiting.
    if not (ids := list(due.order_by("busy_until").values_list("id", flat=True)[:MAX_AT_ONCE])):
        return []

    free_slots = max(MAX_AT_ONCE - Webhook.objects.filter(busy_until__gt=now).count(), 0)
    return [pk for pk in ids[:free_slots] if free.filter(id=pk).update(busy_until=now + TURN)]


def deliver_due(webhook_id: UUID) -> None:
    """Sends a webhook's due deliveries until one fails or the time is up."""
    deadline = time.monotonic() + TURN.total_seconds() / 3
    try:
        while time.monotonic() < deadline and (delivery := _next_delivery(webhook_id)):
            if not _attempt(delivery):
                break
        email_if_due(webhook_id)
    finally:
        Webhook.objects.filter(id=webhook_id).update(busy_until=timezone.now())


def _next_delivery(webhook_id: UUID) -> Delivery | None:
    """A due event never overtakes an earlier event about the same subject. The earlier event is tried immediately."""
    pending = Delivery.objects.filter(webhook_id=webhook_id, webhook__disabled_at=None, due_at__isnull=False)
    due = pending.filter(due_at__lte=timezone.now()).order_by("due_at", "created_at").first()
    if due and due.subject:
        return pending.filter(subject=due.subject).order_by("created_at").first()
    return due


def _attempt(delivery: Delivery) -> bool:
    encrypted, began = delivery.webhook.encrypted, time.monotonic()
    connection.close()
    try:
        response = _post(delivery, **decrypt(encrypted))
        status, retry_after = response.status_code, response.headers.get("Retry-After")
        error = None if response.is_success else f"The receiver answered {status}."
    except ApiError as failure:
        status, retry_after, error = None, None, failure.message

    now, milliseconds = timezone.now(), round((time.monotonic() - began) * 1000)
    attempt = {"at": now.isoformat(), "status": status, "error": error, "milliseconds": milliseconds}
    due_at = _after_failure(delivery, status, retry_after) if error else None
    Delivery.objects.filter(id=delivery.id).update(
        attempts=[*delivery.attempts, attempt][-KEPT_ATTEMPTS:],
        delivered_at=None if error else now,
        due_at=due_at,
    )
    if delivery.subject:
        queued = delivery.webhook.deliveries.filter(subject=delivery.subject, due_at__isnull=False)
        # Later deliveries about the subject wait for this one's retry. If there is no retry, they are due now.
        (queued if due_at else queued.filter(due_at__gt=now)).update(due_at=due_at or now)
    notify_pages(delivery.webhook.workspace_id)
    return not error


def _after_failure(delivery: Delivery, status: int | None, retry_after: str | None) -> datetime | None:
    """Pauses or disables the webhook if necessary. Returns when to try again, or None to give up."""
    webhook, now, count = delivery.webhook, timezone.now(), len(delivery.attempts)
    if status == 410:
        disable(webhook, "Its receiver answered 410, which means that it is gone.")
        return now

    requested_pause = seconds_to_wait(retry_after, most=MAX_BUSY_SECONDS) or (
        BUSY_SECONDS if status in BUSY_STATUSES else 0
    )
    if requested_pause:
        Webhook.objects.filter(id=webhook.id).update(paused_until=now + timedelta(seconds=requested_pause))
    if count < len(PAUSES) or now - delivery.created_at < RETRY_FOR:
        pause = PAUSES[min(count, len(PAUSES) - 1)] * random.uniform(1, 1.2)
        return now + timedelta(seconds=max(pause, requested_pause))

    if webhook.deliveries.filter(delivered_at__gt=now - RETRY_FOR).exists():
        return None
    disable(webhook, f"Its receiver has accepted nothing for {RETRY_FOR.days} days.")
    return now


def _post(delivery: Delivery, *, url: str, secret: str) -> httpx.Response:
    now = timezone.now()
    target = httpx.URL(url)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": str(delivery.id),
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(secret).sign(str(delivery.id), now, delivery.body),
    }
    try:
        return asyncio.run(_request(target, content=delivery.body, headers=headers))
    except (TimeoutError, httpx.TimeoutException):
        raise ApiError(
            "unavailable", f"The receiver did not answer within {TIMEOUT_SECONDS} seconds."
        ) from None
    except (httpx.HTTPError, OSError) as error:
        raise ApiError(
            "unavailable", f"The connection failed: {str(error)[:200] or type(error).__name__}"
        ) from None


async def _request(url: httpx.URL, **request: Any) -> httpx.Response:
    """Sends the request, without reading the response's body."""
    async with (
        asyncio.timeout(TIMEOUT_SECONDS),
        WEBHOOKS.client(timeout_seconds=TIMEOUT_SECONDS) as client,
        client.stream("POST", url, **request) as response,
    ):
        return response
