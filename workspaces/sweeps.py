"""The sweeps that deliver webhooks and delete expired records."""

from datetime import timedelta
from uuid import UUID

from celery import shared_task
from django.contrib.sessions.backends.db import SessionStore
from django.utils import timezone

from workspaces.models import DeviceLogin, IdempotentRequest, Invitation, SignInLink
from workspaces.webhooks.delivery import TURN, claim_webhooks, deliver_due
from workspaces.webhooks.models import Delivery

KEEP_FOR = timedelta(days=30)
KEEP_ANSWERS_FOR = timedelta(days=1)


@shared_task
def sweep_webhooks() -> None:
    for webhook_id in claim_webhooks():
        deliver.apply_async((str(webhook_id),), expires=TURN.seconds // 2)


@shared_task
def deliver(webhook_id: str) -> None:
    deliver_due(UUID(webhook_id))


@shared_task
def forget_expired() -> None:
    now = timezone.now()
    Delivery.objects.filter(created_at__lt=now - KEEP_FOR).delete()
    Invitation.objects.filter(expires_at__lt=now - KEEP_FOR).delete()
    IdempotentRequest.objects.filter(created_at__lt=now - KEEP_ANSWERS_FOR).delete()
    DeviceLogin.objects.filter(expires_at__lt=now).delete()
    SignInLink.objects.filter(expires_at__lt=now).delete()
    SessionStore.clear_expired()
