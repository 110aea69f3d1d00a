"""Webhooks, and their deliveries."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from workspaces.models import Workspace


class Webhook(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="webhooks")
    # Only the origin is shown. The rest of a URL is often a secret, so `encrypted` holds it and the signing key.
    origin = models.CharField(max_length=254)
    encrypted = models.TextField(db_column="sealed")
    # Empty means all events.
    events = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)
    busy_until = models.DateTimeField(default=timezone.now)
    # Set when the receiver has asked for a pause, or when the email about disabling has to be retried later.
    paused_until = models.DateTimeField(default=timezone.now)
    # While the webhook is disabled, its events stay queued.
    disabled_at = models.DateTimeField(null=True)
    disabled_reason = models.CharField(max_length=200, blank=True, default="")
    # True until the admins have been emailed that the webhook is disabled.
    is_email_due = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.origin


class Delivery(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries", db_index=False)
    event = models.CharField(max_length=64)
    # What the event is about. Deliveries with the same subject are sent in order.
    subject = models.CharField(max_length=64, blank=True, default="")
    body = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    attempts = models.JSONField(default=list)
    # Null once the delivery has succeeded or been given up.
    due_at = models.DateTimeField(null=True)
    delivered_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["webhook", "-created_at"], name="deliveries_by_time"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="deliveries_due"),
        ]

    def __str__(self) -> str:
        return self.event

    @property
    def state(self) -> str:
        return "delivered" if self.delivered_at else "pending" if self.due_at else "failed"
