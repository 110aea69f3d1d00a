"""Writes to the ledger. The caller holds the wallet's lock."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any, NamedTuple

from billing import clock
from billing.models import Account, Entry, Grant, Posting, Wallet
from billing.months import day_of

_UNBOUNDED = (Account.Kind.ISSUED, Account.Kind.ARREARS)


class Move(NamedTuple):
    source: Account
    target: Account
    amount: int


def account(wallet: Wallet, kind: str, *, grant: Grant | None = None) -> Account:
    found = Account.objects.filter(wallet=wallet, kind=kind, grant=grant, hold=None).first()
    return found or Account.objects.create(wallet=wallet, kind=kind, grant=grant)


def is_posted(wallet: Wallet, key: str) -> bool:
    return Posting.objects.filter(wallet=wallet, key=key).exists()


def booking_day(wallet: Wallet, happened_at: datetime) -> date:
    """Returns the day on which to book an event: the day it happened, or today if that month is closed."""
    day = day_of(happened_at)
    return day if day >= wallet.open_month else max(day_of(clock.now()), wallet.open_month)


class Journal:
    """Collects postings and writes them together. The accounts' balances in memory are updated immediately."""

    def __init__(self) -> None:
        self._postings: list[Posting] = []
        self._entries: list[Entry] = []

    def post(
        self,
        wallet: Wallet,
        kind: str,
        moves: Sequence[Move],
        *,
        key: str,
        description: str,
        author: str = "",
        happened_at: datetime | None = None,
    ) -> Posting | None:
        """Adds a posting to the journal. Returns None if the moves are all zero."""
        moves = [move for move in moves if move.amount]
        if not moves:
            return None

        changes: Counter[int] = Counter()
        for source, target, amount in moves:
            if amount < 0 or (amount > source.balance and source.kind not in _UNBOUNDED):
                raise ValueError(f"Cannot move {amount} out of {source}, which has {source.balance}.")
            for side, change in ((source, -amount), (target, amount)):
                side.balance += change
                changes[side.pk] += change

        posting = Posting(
            wallet=wallet,
            key=key,
            kind=kind,
            amount=sum(move.amount for move in moves),
            description=description,
            author=author,
            month=booking_day(wallet, happened_at or clock.now()).replace(day=1),
        )
        self._postings.append(posting)
        self._entries += [Entry(posting=posting, account_id=pk, amount=by) for pk, by in changes.items()]
        return posting

    def write(self) -> None:
        """Saves the collected postings. The database rejects a posting whose key has been used."""
        Posting.objects.bulk_create(self._postings)
        Entry.objects.bulk_create(self._entries)
        self._postings, self._entries = [], []


def post(wallet: Wallet, kind: str, moves: Sequence[Move], **details: Any) -> Posting | None:
    """Writes a single posting."""
    journal = Journal()
    posting = journal.post(wallet, kind, moves, **details)
    journal.write()
    return posting


def draw(sources: Sequence[Account], amount: int) -> list[tuple[Account, int]]:
    """Splits `amount` over the accounts in order, up to each balance. The shares may add up to less than `amount`."""
    shares = []
    for source in sources:
        if share := min(source.balance, amount):
            shares.append((source, share))
            amount -= share
    return shares
