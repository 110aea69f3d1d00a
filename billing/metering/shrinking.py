"""Releases credit that runs have reserved beyond a budget or a spend cap. The caller holds the wallets' locks."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from uuid import UUID

from billing.ledger.grants import expire_credit, repay_arrears
from billing.metering.hold_ledger import HoldLedger
from billing.models import Hold, Shortage
from billing.spending import Caps


def shrink_to_caps(ledger: HoldLedger, caps: Caps, seconds_of: Mapping[Hold, int]) -> None:
    """Each run keeps enough credit to pay for the seconds that it has already lasted. The caller saves the holds."""
    shrunk: list[Hold] = []
    # A token's runs shrink first, since the credit that they release may be enough for the budget too.
    for shortage, column in ((Shortage.TOKEN, "token_id"), (Shortage.BUDGET, "wallet_id")):
        groups: dict[UUID, dict[Hold, int]] = defaultdict(dict)
        for hold, seconds in seconds_of.items():
            groups[getattr(hold, column)][hold] = seconds
        for key, group in groups.items():
            if excess := caps.excess(key):
                shrunk += _shrink(ledger, caps, group, excess, shortage)

    ledger.write()
    # As when a hold closes, the released credit may have expired, or may be needed to repay arrears.
    for wallet_id, hold in {hold.wallet_id: hold for hold in shrunk}.items():
        expire_credit(ledger.wallets[wallet_id], occasion=f"{hold.id}:{hold.shrinks}")
        repay_arrears(ledger.wallets[wallet_id], occasion=f"{hold.id}:{hold.shrinks}")


def _shrink(
    ledger: HoldLedger, caps: Caps, seconds_of: Mapping[Hold, int], excess: int, shortage: Shortage
) -> list[Hold]:
    """Shrinks the holds to the longest time for which all the runs can continue, so that they stop together."""

    def spare(hold: Hold, more_seconds: int) -> int:
        bill = hold.tariff.bill(seconds_of[hold] + more_seconds)
        return max(ledger.funded(hold) - bill, 0)

    def is_too_long(more_seconds: int) -> bool:
        return sum(spare(hold, more_seconds) for hold in seconds_of) < excess

    longest = max(hold.covered_seconds - seconds for hold, seconds in seconds_of.items())
    more_seconds = max(bisect_left(range(longest + 1), True, key=is_too_long) - 1, 0)

    amounts = {hold: amount for hold in seconds_of if (amount := spare(hold, more_seconds))}
    for hold, amount in amounts.items():
        hold.covered_seconds = hold.tariff.paid_seconds(seconds_of[hold] + more_seconds)
        hold.short = shortage
        ledger.shrink(hold, amount)
        caps.commit(hold.wallet_id, hold.token_id, -amount)
    return list(amounts)
