"""Moves credit between the accounts of runs. It reads the accounts once and writes all changes together.

The caller holds the wallets' locks.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from uuid import UUID

from billing.ledger import postings
from billing.ledger.grants import accounts_for_holds
from billing.models import Account, Hold, Posting, Usage, Wallet
from billing.months import day_of, start_of_day

CREDIT, HELD, SPENT, ARREARS = (
    Account.Kind.CREDIT,
    Account.Kind.HELD,
    Account.Kind.SPENT,
    Account.Kind.ARREARS,
)


class HoldLedger:
    def __init__(self, wallets: dict[UUID, Wallet], holds: Collection[Hold] = ()) -> None:
        self.wallets = wallets
        self._journal = postings.Journal()
        self._usage: list[Usage] = []
        # Keyed by the id of a hold or a wallet, and the kind of account. Each list is in spending order.
        self._accounts: dict[tuple[UUID, str], list[Account]] = defaultdict(list)

        for account in accounts_for_holds(wallets, [hold.id for hold in holds]):
            self._accounts[account.hold_id or account.wallet_id, account.kind].append(account)

    def credit(self, wallet_id: UUID) -> int:
        """Returns the wallet's credit that no hold has reserved."""
        return self._sum(wallet_id, CREDIT)

    def arrears(self, wallet_id: UUID) -> int:
        return max(-self._sum(wallet_id, ARREARS), 0)

    def funded(self, hold: Hold) -> int:
        return hold.charged + self._sum(hold.id, HELD)

    def reserve(self, hold: Hold, amount: int) -> None:
        """Moves credit into the hold. A hold has an account for each grant, which records the grants that fund it."""
        moves = [
            postings.Move(source, self._account(hold, HELD, source.grant_id), share)
            for source, share in postings.draw(self._accounts[hold.wallet_id, CREDIT], amount)
        ]
        self._journal.post(
            self.wallets[hold.wallet_id],
            Posting.Kind.HOLD,
            moves,
            key=f"hold:{hold.id}:{hold.shrinks}:{hold.covered_seconds}",
            description=f"Reserved for {hold.subject_name}",
        )

    def release(self, hold: Hold) -> None:
        self._give_back(hold, self._sum(hold.id, HELD), key=f"release:{hold.id}")

    def shrink(self, hold: Hold, amount: int) -> None:
        hold.shrinks += 1
        self._give_back(hold, amount, key=f"release:{hold.id}:{hold.shrinks}")

    def charge(self, hold: Hold, seconds: int, *, billed_as: int | None = None) -> None:
        """Charges the run up to `seconds`. Time added by a minimum or an increment is booked on the run's last day."""
        assert hold.started_at
        changes = (until for until, *_ in hold.former_subjects if hold.billed_seconds < until < seconds)
        for end in sorted({*_ends_of_days(hold.started_at, hold.billed_seconds, seconds), *changes}):
            self._charge_period(hold, end, first_second=hold.billed_seconds)

        if billed_as and billed_as > hold.billed_seconds:
            self._charge_period(hold, billed_as, first_second=max(seconds - 1, 0))
        hold.former_subjects = [each for each in hold.former_subjects if each[0] > hold.billed_seconds]

    def write(self) -> None:
        self._journal.write()
        Usage.objects.bulk_create(self._usage)
        self._usage = []

    def _give_back(self, hold: Hold, amount: int, *, key: str) -> None:
        """Returns held credit to its grants, starting with the credit that would have been spent last."""
        moves = [
            postings.Move(held, self._account(hold, CREDIT, held.grant_id), share)
            for held, share in postings.draw(self._accounts[hold.id, HELD][::-1], amount)
        ]
        self._journal.post(
            self.wallets[hold.wallet_id],
            Posting.Kind.RELEASE,
            moves,
            key=key,
            description=f"Released from {hold.subject_name}",
        )

    def _charge_period(self, hold: Hold, end: int, *, first_second: int) -> None:
        assert hold.started_at
        seconds, amount = end - hold.billed_seconds, hold.tariff.cost(end) - hold.charged
        wallet, spent = self.wallets[hold.wallet_id], self._account(hold, SPENT)
        shares = postings.draw(self._accounts[hold.id, HELD], amount)
        if sum(share for _, share in shares) != amount:
            raise ValueError(f"{hold} does not cover {end} seconds.")

        started_at = hold.started_at + timedelta(seconds=first_second)
        subject = hold.subject_at(first_second)
        posting = self._journal.post(
            wallet,
            Posting.Kind.CHARGE,
            [postings.Move(source, spent, share) for source, share in shares],
            key=f"charge:{hold.id}:{end}",
            description=f"{subject['subject_name']}: {seconds:,} s of {hold.size}",
            happened_at=started_at,
        )

        day = postings.booking_day(wallet, started_at)
        period = {
            "started_at": started_at,
            "day": day,
            "late": day != day_of(started_at),
            "seconds": seconds,
            **subject,
        }
        self._usage.append(Usage(wallet=wallet, hold=hold, posting=posting, amount=amount, **period))
        hold.billed_seconds = end
        hold.charged += amount

    def _sum(self, owner_id: UUID, kind: str) -> int:
        return sum(account.balance for account in self._accounts[owner_id, kind])

    def _account(self, hold: Hold, kind: str, grant_id: int | None = None) -> Account:
        hold_id = hold.id if kind == HELD else None
        known = self._accounts[hold_id or hold.wallet_id, kind]
        if not (account := next((each for each in known if each.grant_id == grant_id), None)):
            account = Account.objects.create(
                wallet_id=hold.wallet_id, kind=kind, grant_id=grant_id, hold_id=hold_id
            )
            known.append(account)
        return account


def _ends_of_days(started_at: datetime, first: int, last: int) -> Iterator[int]:
    """Splits a run's seconds at each UTC midnight. A second belongs to the day in which it begins."""
    while first < last:
        day = day_of(started_at + timedelta(seconds=first))
        until_midnight = start_of_day(day + timedelta(days=1)) - started_at
        first = min(math.ceil(until_midnight.total_seconds()), last)
        yield first
