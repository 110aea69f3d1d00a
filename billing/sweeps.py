"""Billing's periodic jobs: updating wallets, charging for storage, raising alerts and sending email.

Locking a wallet brings it up to date, so the wallet sweep matters only for idle wallets.
"""

import logging

from celery import shared_task
from django.db import transaction
from django.utils import timezone

from billing.alerts import send_alerts
from billing.documents.emails import email_statements
from billing.metering import meters
from billing.models import Wallet
from billing.spending_alerts import raise_spending_alerts, wallets_to_check
from billing.wallets import lock_wallet

logger = logging.getLogger(__name__)


@shared_task
def sweep() -> None:
    for workspace_id in Wallet.objects.filter(due_at__lte=timezone.now()).values_list("pk", flat=True):
        try:
            with transaction.atomic():
                lock_wallet(workspace_id)
        except Exception:
            logger.exception("Could not bring the wallet of workspace %s up to date", workspace_id)


@shared_task
def charge_storage() -> None:
    for storage_id in meters.storage_due():
        try:
            meters.charge_storage(storage_id)
        except Exception:
            logger.exception("Could not charge the storage of %s", storage_id)


@shared_task
def check_spending() -> None:
    for wallet in wallets_to_check():
        try:
            raise_spending_alerts(wallet)
        except Exception:
            logger.exception("Could not check the spending of workspace %s", wallet.pk)


@shared_task
def email_alerts() -> None:
    send_alerts()


@shared_task
def email_closed_statements() -> None:
    email_statements()
