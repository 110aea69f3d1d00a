"""A workspace's credit: the monthly allowance, prepaid grants, their expiry and the balance."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, QuerySet, Sum
from django.utils import timezone

from billing import ledger
from billing.models import Account, Grant, Posting, Wallet
from billing.money import to_nanos
from billing.months import start_of_month, start_of_next_month
from billing.prices import price_list_at
from workspaces.models import Workspace
from workspaces.nudges import nudge

# The allowance first ("allowance" sorts before "prepaid"), then the grant that expires soonest.
SPENDING_ORDER = ("grant__kind", F("grant__expires_at").asc(nulls_last=True), "grant_id")


@dataclass(frozen=True)
class Balance:
    """What is reserved is still part of the allowance and the prepaid credit."""

    allowance: int
    prepaid: int
    reserved: int

    @property
    def available(self) -> int:
        return self.allowance + self.prepaid - self.reserved


@transaction.atomic
def open_wallet(workspace: Workspace) -> None:
    Wallet.objects.create(
        workspace=workspace, allowance_minutes=settings.ALLOWANCE_MINUTES, due_at=timezone.now()
    )
    welcome = to_nanos(settings.WELCOME_CREDIT)
    add_grant(
        lock_wallet(workspace.id), Grant.Kind.PREPAID, welcome, key="welcome", description="Welcome credit"
    )


def lock_wallet(workspace_id: UUID) -> Wallet:
    """Also brings it up to date, so that nothing depends on when a sweep last ran."""
    wallet = Wallet.objects.select_for_update(no_key=True).get(pk=workspace_id)
    if wallet.due_at <= timezone.now():
        _catch_up(wallet)
    return wallet


def add_grant(
    wallet: Wallet,
    kind: str,
    amount: int,
    *,
    key: str,
    description: str,
    author: str = "",
    expires_at: datetime | None = None,
) -> None:
    """Does nothing if the key has been used."""
    if not amount or ledger.is_posted(wallet, key):
        return

    grant = Grant.objects.create(wallet=wallet, kind=kind, amount=amount, expires_at=expires_at)
    issued = ledger.account(wallet, Account.Kind.ISSUED)
    move = ledger.Move(issued, ledger.account(wallet, Account.Kind.CREDIT, grant=grant), amount)
    ledger.post(wallet, Posting.Kind.GRANT, [move], key=key, description=description, author=author)

    if expires_at and expires_at < wallet.due_at:
        wallet.due_at = expires_at
        wallet.save(update_fields=["due_at"])
    nudge(wallet.pk)


def unheld_credit(wallet: Wallet) -> QuerySet[Account]:
    in_funds = Account.objects.filter(wallet=wallet, kind=Account.Kind.CREDIT, balance__gt=0)
    return in_funds.select_related("grant").order_by(*SPENDING_ORDER)


def expire_credit(wallet: Wallet, *, occasion: str) -> None:
    """Only unheld credit expires. What a hold gives back to an expired grant goes on that occasion."""
    for account in unheld_credit(wallet).filter(grant__expires_at__lte=timezone.now()):
        assert account.grant
        move = ledger.Move(account, ledger.account(wallet, Account.Kind.EXPIRED), account.balance)
        description = "Unused allowance" if account.grant.kind == Grant.Kind.ALLOWANCE else "Expired credit"
        key = f"expiry:{account.grant_id}:{occasion}"
        ledger.post(wallet, Posting.Kind.EXPIRY, [move], key=key, description=description)


def balance_of(workspace: Workspace) -> Balance:
    if Wallet.objects.filter(pk=workspace.id, due_at__lte=timezone.now()).exists():
        with transaction.atomic():
            lock_wallet(workspace.id)

    kinds = [Account.Kind.CREDIT, Account.Kind.HELD]
    totals = Account.objects.filter(wallet_id=workspace.id, kind__in=kinds, balance__gt=0).aggregate(
        allowance=Sum("balance", filter=Q(grant__kind=Grant.Kind.ALLOWANCE), default=0),
        prepaid=Sum("balance", filter=Q(grant__kind=Grant.Kind.PREPAID), default=0),
        reserved=Sum("balance", filter=Q(kind=Account.Kind.HELD), default=0),
    )
    return Balance(**totals)


def _catch_up(wallet: Wallet) -> None:
    now = timezone.now()
    month, next_month = start_of_month(now), start_of_next_month(now)
    expire_credit(wallet, occasion="due")

    add_grant(
        wallet,
        Grant.Kind.ALLOWANCE,
        wallet.allowance_minutes * price_list_at(month).nanos_per_minute,
        key=f"allowance:{month:%Y-%m}",
        description=f"Allowance for {month:%B %Y}: {wallet.allowance_minutes:,} minutes at 1×",
        expires_at=next_month,
    )

    expiries = wallet.grants.filter(expires_at__gt=now).values_list("expires_at", flat=True)
    wallet.due_at = min([next_month, *filter(None, expiries)])
    wallet.save(update_fields=["due_at"])
    nudge(wallet.pk)
