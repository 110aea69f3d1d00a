"""Opens and locks wallets. Locking a wallet brings it up to date, so nothing depends on when a sweep last ran."""

from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from django.conf import settings
from django.db import transaction

from billing import clock, statements
from billing.ledger.grants import Balance, add_grant, current_balance, expire_credit
from billing.models import Grant, Wallet
from billing.money import to_nanos, to_text
from billing.months import month_of, next_month, start_of_day
from billing.prices.lists import price_list_at
from billing.storage_charges import settle_storage
from common.notifications import notify_pages
from workspaces.models import Workspace


@transaction.atomic
def open_wallet(workspace: Workspace, *, free_credit: bool) -> None:
    now = clock.now()
    Wallet.objects.create(
        workspace=workspace,
        allowance_minutes=settings.ALLOWANCE_MINUTES if free_credit else 0,
        due_at=now,
        open_month=month_of(now),
        month_to_email=month_of(now),
    )
    welcome = to_nanos(settings.WELCOME_CREDIT) if free_credit else 0
    add_grant(
        lock_wallet(workspace.id), Grant.Kind.PREPAID, welcome, key="welcome", description="Welcome credit"
    )


def close_wallet(workspace: Workspace) -> None:
    """Its ledger stays, and its months go on closing."""
    wallet = lock_wallet(workspace.id)
    wallet.is_closed = True
    wallet.save(update_fields=["is_closed"])


def lock_wallet(workspace_id: UUID) -> Wallet:
    return lock_wallets([workspace_id])[workspace_id]


def lock_wallets(workspace_ids: Collection[UUID]) -> dict[UUID, Wallet]:
    wallets = list(Wallet.objects.select_for_update(no_key=True).filter(pk__in=workspace_ids).order_by("pk"))
    for wallet in wallets:
        if wallet.due_at <= clock.now():
            _catch_up(wallet)
    return {wallet.pk: wallet for wallet in wallets}


def current_wallet(workspace_id: UUID) -> Wallet:
    """Returns an up-to-date wallet for reading. Takes the lock only if an update is due."""
    return _up_to_date(Wallet.objects.get(pk=workspace_id))


def current_wallets(workspace_ids: Collection[UUID]) -> dict[UUID, Wallet]:
    return {wallet.pk: _up_to_date(wallet) for wallet in Wallet.objects.filter(pk__in=workspace_ids)}


def balance_of(workspace: Workspace) -> Balance:
    return current_balance(current_wallet(workspace.id))


def grant_allowance(wallet: Wallet, *, priced_at: datetime) -> bool:
    """Grants this month's allowance. Returns False if it has been granted already, or is zero."""
    month, rate = month_of(clock.now()), price_list_at(priced_at).nanos_per_minute
    return add_grant(
        wallet,
        Grant.Kind.ALLOWANCE,
        0 if wallet.is_closed else wallet.allowance_minutes * rate,
        key=f"allowance:{month:%Y-%m}",
        description=f"Allowance for {month:%B %Y}: {wallet.allowance_minutes:,} minutes at {to_text(rate)}",
        expires_at=start_of_day(next_month(month)),
    )


def _up_to_date(wallet: Wallet) -> Wallet:
    if wallet.due_at > clock.now():
        return wallet
    with transaction.atomic():
        return lock_wallet(wallet.pk)


def _catch_up(wallet: Wallet) -> None:
    now = clock.now()
    month_end = start_of_day(next_month(month_of(now)))
    # Storage is charged first, so that it is paid from its own month's allowance and is on that month's statement.
    for storage in wallet.storage.all():
        settle_storage(wallet, storage)
    expire_credit(wallet, occasion="due")

    # However late this runs, the allowance is priced at the start of the month or at the workspace's creation.
    grant_allowance(wallet, priced_at=min(max(start_of_day(month_of(now)), wallet.workspace.created_at), now))
    while statements.closes_at(wallet.open_month) <= now:
        statements.close_month(wallet)

    expiries = wallet.grants.filter(expires_at__gt=now).values_list("expires_at", flat=True)
    wallet.due_at = min([month_end, statements.closes_at(wallet.open_month), *filter(None, expiries)])
    wallet.save(update_fields=["due_at", "open_month"])
    notify_pages(wallet.pk)
