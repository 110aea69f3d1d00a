"""Disables a webhook whose receiver is gone, and tells the workspace's admins."""

import logging
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from common.mail import compose
from workspaces.audit.log import audit
from workspaces.auth.roles import Ability, addresses_with
from workspaces.webhooks.models import Webhook

logger = logging.getLogger(__name__)

EMAIL_PAUSE = timedelta(minutes=15)


@transaction.atomic
def disable(webhook: Webhook, reason: str) -> None:
    now, enabled = timezone.now(), Webhook.objects.filter(id=webhook.id, disabled_at=None)
    if enabled.update(disabled_at=now, disabled_reason=reason, is_email_due=True, paused_until=now):
        audit(webhook.workspace, "webhook.disable", webhook, reason=reason)


def email_if_due(webhook_id: UUID) -> None:
    email_due = Webhook.objects.filter(id=webhook_id, is_email_due=True)
    if not (webhook := email_due.select_related("workspace").first()):
        return
    try:
        _email(webhook)
    except OSError as error:
        logger.error("The email about a disabled webhook will be sent later: %s", error)
        email_due.update(paused_until=timezone.now() + EMAIL_PAUSE)
    else:
        email_due.update(is_email_due=False)


def _email(webhook: Webhook) -> None:
    workspace = webhook.workspace
    message = compose(
        to=addresses_with(workspace, Ability.MANAGE_WORKSPACE),
        subject=f"{workspace}: A webhook is disabled",
        text=(
            f"Sandglass has stopped sending events to {webhook}. {webhook.disabled_reason} "
            "Its events are kept for 30 days, and are sent when you enable it again."
        ),
        action="See the webhook",
        link=settings.PUBLIC_URL + reverse("webhook", args=[workspace.name, webhook.id]),
        footnote=f"Sandglass sends this to the owners and admins of {workspace}.",
    )
    if not workspace.is_demo:
        message.send()
