"""Adds, expires and takes back a wallet's credit, and computes its balance. The caller holds the wallet's lock."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import F, Q, QuerySet, Sum

from billing import clock
from billing.ledger import postings
from billing.models import Account, Grant, Posting, Wallet
from billing.money import to_text
from common.notifications import notify_pages
from workspaces.webhooks.events import emit

# The allowance first ("allowance" sorts before "prepaid"), then the grant that expires soonest.
SPENDING_ORDER = ("grant__kind", F("grant__expires_at").asc(nulls_last=True), "grant_id")

# This repeats `SPENDING_ORDER` in SQL. It runs under a wallet's lock at every start, stop and renewal, where the time
# that Django takes to build the query would hold up the others.
_ACCOUNTS_FOR_HOLDS = """
    SELECT account.*
    FROM billing_account account LEFT JOIN billing_grant origin ON origin.id = account.grant_id
    WHERE (account.wallet_id = ANY(%s) AND account.kind IN ('credit', 'spent', 'arrears'))
        OR account.hold_id = ANY(%s)
    ORDER BY origin.kind, origin.expires_at NULLS LAST, origin.id
"""


@dataclass(frozen=True)
class Balance:
    """A wallet's credit. Reserved credit is still counted in `allowance` and `prepaid`."""

    allowance: int
    prepaid: int
    reserved: int
    # What the workspace owes: storage and traffic that no credit covered, or credit refunded after it was spent.
    # While there are arrears, no credit is available.
    arrears: int

    @property
    def total(self) -> int:
        return self.allowance + self.prepaid

    @property
    def available(self) -> int:
        return self.total - self.reserved


def current_balance(wallet: Wallet) -> Balance:
    return current_balances([wallet])[wallet.pk]


def current_balances(wallets: Collection[Wallet]) -> dict[UUID, Balance]:
    has_funds = Q(kind__in=[Account.Kind.CREDIT, Account.Kind.HELD], balance__gt=0)
    accounts = Account.objects.filter(has_funds | Q(kind=Account.Kind.ARREARS), wallet__in=wallets)
    sums: dict[UUID, Counter[str]] = {wallet.pk: Counter() for wallet in wallets}
    for pk, kind, origin, nanos in accounts.values_list("wallet", "kind", "grant__kind").annotate(
        Sum("balance")
    ):
        sums[pk].update({kind: nanos, origin or "": nanos})

    return {
        pk: Balance(
            allowance=totals[Grant.Kind.ALLOWANCE],
            prepaid=totals[Grant.Kind.PREPAID],
            reserved=totals[Account.Kind.HELD],
            arrears=max(-totals[Account.Kind.ARREARS], 0),
        )
        for pk, totals in sums.items()
    }


def unheld_credit(wallet: Wallet) -> QuerySet[Account]:
    has_funds = Account.objects.filter(wallet=wallet, kind=Account.Kind.CREDIT, balance__gt=0)
    return has_funds.select_related("grant").order_by(*SPENDING_ORDER)


def accounts_for_holds(wallet_ids: Collection[UUID], hold_ids: Collection[UUID]) -> list[Account]:
    """Returns the holds' accounts, and the wallets' accounts that holds draw on or pay into, in spending order."""
    return list(Account.objects.raw(_ACCOUNTS_FOR_HOLDS, [list(wallet_ids), list(hold_ids)]))


def add_grant(
    wallet: Wallet,
    kind: str,
    amount: int,
    *,
    key: str,
    description: str,
    author: str = "",
    expires_at: datetime | None = None,
    posted_as: str = Posting.Kind.GRANT,
) -> bool:
    """Adds credit. Returns False, and does nothing, if the key has been used or the amount is zero."""
    if not amount or postings.is_posted(wallet, key):
        return False

    grant = Grant.objects.create(
        wallet=wallet, kind=kind, amount=amount, description=description, expires_at=expires_at
    )
    issued = postings.account(wallet, Account.Kind.ISSUED)
    move = postings.Move(issued, postings.account(wallet, Account.Kind.CREDIT, grant=grant), amount)
    postings.post(wallet, posted_as, [move], key=key, description=description, author=author)
    emit(wallet.pk, "credit.added", kind=kind, amount=to_text(amount), description=description)
    repay_arrears(wallet, occasion=f"grant:{grant.pk}")

    if expires_at and expires_at < wallet.due_at:
        wallet.due_at = expires_at
        wallet.save(update_fields=["due_at"])
    notify_pages(wallet.pk)
    return True


def take_back(
    wallet: Wallet, kind: str, amount: int, *, key: str, description: str, author: str = ""
) -> None:
    """Removes credit, newest prepaid grant first.

    Any shortfall becomes arrears. Does nothing if the key has been used.
    """
    if postings.is_posted(wallet, key):
        return

    prepaid = unheld_credit(wallet).filter(grant__kind=Grant.Kind.PREPAID).order_by("-grant_id")
    moves = payment_moves(wallet, amount, sources=prepaid, target=Account.Kind.RETURNED)
    postings.post(wallet, kind, moves, key=key, description=description, author=author)
    emit(wallet.pk, "credit.removed", kind=kind, amount=to_text(amount), description=description)
    repay_arrears(wallet, occasion=key)
    notify_pages(wallet.pk)


def payment_moves(
    wallet: Wallet, amount: int, *, sources: QuerySet[Account], target: str
) -> list[postings.Move]:
    """Returns the moves that pay `amount` from `sources` to `target`. Any shortfall becomes arrears."""
    shares = postings.draw(list(sources), amount)
    if owed := amount - sum(share for _, share in shares):
        shares.append((postings.account(wallet, Account.Kind.ARREARS), owed))
    account = postings.account(wallet, target)
    return [postings.Move(source, account, share) for source, share in shares]


def repay_arrears(wallet: Wallet, *, occasion: str) -> None:
    if owing := _owing(wallet):
        shares = postings.draw(list(unheld_credit(wallet)), -owing.balance)
        moves = [postings.Move(source, owing, share) for source, share in shares]
        postings.post(
            wallet, Posting.Kind.REPAYMENT, moves, key=f"repay:{occasion}", description="Arrears repaid"
        )


def expire_credit(wallet: Wallet, *, occasion: str) -> None:
    """Expires the unheld credit of expired grants. Held credit expires later, when its hold releases it."""
    for account in unheld_credit(wallet).filter(grant__expires_at__lte=clock.now()):
        grant = account.grant
        assert grant
        assert grant.expires_at
        postings.post(
            wallet,
            Posting.Kind.EXPIRY,
            [postings.Move(account, postings.account(wallet, Account.Kind.EXPIRED), account.balance)],
            key=f"expiry:{grant.pk}:{occasion}",
            description="Unused allowance" if grant.kind == Grant.Kind.ALLOWANCE else "Expired credit",
            # Credit that lasts until the end of a month is booked as expired in that month, not the next.
            happened_at=grant.expires_at - timedelta(microseconds=1),
        )


def _owing(wallet: Wallet) -> Account | None:
    return wallet.accounts.filter(kind=Account.Kind.ARREARS, balance__lt=0).first()
