"""Adds, deletes, enables and tests webhooks."""

import base64
import secrets
from collections.abc import Sequence
from uuid import UUID

import httpx
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from common.encryption import encrypt
from common.errors import ApiError, quoted
from common.notifications import notify_pages
from common.outbound import WEBHOOKS
from common.rate_limits import limit_rate
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.webhooks.events import EVENTS, queue_deliveries
from workspaces.webhooks.models import Delivery, Webhook

MAX_WEBHOOKS = 20


def visible_webhooks(actor: Actor) -> QuerySet[Webhook]:
    actor.require(Ability.SEE_WORKSPACE)
    return actor.workspace.webhooks.all()


def find_webhook(actor: Actor, webhook_id: UUID) -> Webhook:
    if webhook := visible_webhooks(actor).filter(id=webhook_id).first():
        return webhook
    raise ApiError("not_found", f"{actor.workspace} has no such webhook.")


@transaction.atomic
def add_webhook(*, actor: Actor, url: str, events: Sequence[str]) -> tuple[Webhook, str]:
    """Returns the new webhook and its secret, which is not shown again.

    With no `events`, the webhook gets every event, including kinds that later releases add.
    """
    actor.require(Ability.MANAGE_WORKSPACE)
    actor.require_open()
    if unknown := set(events) - set(EVENTS):
        message = f"There is no event {quoted(min(unknown))}. The events are {', '.join(EVENTS)}."
        raise ApiError("invalid", message, field="events")
    if visible_webhooks(actor).count() >= MAX_WEBHOOKS:
        raise ApiError("conflict", f"A workspace has at most {MAX_WEBHOOKS} webhooks. Delete one first.")

    address, secret = (
        httpx.URL(WEBHOOKS.clean_url(url)),
        "whsec_" + base64.b64encode(secrets.token_bytes(24)).decode(),
    )
    webhook = Webhook.objects.create(
        workspace=actor.workspace,
        origin=f"{address.scheme}://{address.netloc.decode()}"[:254],
        encrypted=encrypt({"url": str(address), "secret": secret}),
        events=[event for event in EVENTS if event in events],
    )
    audit(actor, "webhook.create", webhook)
    return webhook, secret


@transaction.atomic
def delete_webhook(*, actor: Actor, webhook: Webhook) -> None:
    actor.require(Ability.MANAGE_WORKSPACE)
    audit(actor, "webhook.delete", webhook)
    Webhook.objects.filter(id=webhook.id).delete()


@transaction.atomic
def enable_webhook(*, actor: Actor, webhook: Webhook) -> Webhook:
    """Enables a webhook. The events that were queued while it was disabled are sent immediately."""
    actor.require(Ability.MANAGE_WORKSPACE)
    now, disabled = timezone.now(), Webhook.objects.filter(id=webhook.id).exclude(disabled_at=None)
    if disabled.update(disabled_at=None, disabled_reason="", is_email_due=False, paused_until=now):
        webhook.deliveries.filter(due_at__gt=now).update(due_at=now)
        audit(actor, "webhook.enable", webhook)
        notify_pages(actor.workspace.id)
    return find_webhook(actor, webhook.id)


def send_test(*, actor: Actor, webhook: Webhook) -> Delivery:
    _allow_manual_delivery(actor, webhook)
    return queue_deliveries([webhook], "test", {})[0]


def redeliver(*, actor: Actor, webhook: Webhook, delivery_id: UUID) -> Delivery:
    _allow_manual_delivery(actor, webhook)
    if not webhook.deliveries.filter(id=delivery_id).update(due_at=timezone.now(), delivered_at=None):
        raise ApiError("not_found", "That webhook has no such delivery.")
    return webhook.deliveries.get(id=delivery_id)


def _allow_manual_delivery(actor: Actor, webhook: Webhook) -> None:
    """Checks that a manual delivery is allowed. Also ends any pause, since the sender is waiting for the result."""
    actor.require(Ability.MANAGE_WORKSPACE)
    if webhook.disabled_at:
        raise ApiError("conflict", f"That webhook is disabled. {webhook.disabled_reason} Enable it first.")
    limit_rate(f"deliveries:{actor.workspace.id}", "deliveries by hand", most=120, seconds=60)
    Webhook.objects.filter(id=webhook.id).update(paused_until=timezone.now())
