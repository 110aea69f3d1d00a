"""Releases credit that runs have reserved beyond a budget or a spend cap. The caller holds the wallets' locks."""

from bisect import bisect_left
from collections.abc import Mapping

from billing.ledger.grants import expire_credit, repay_arrears
from billing.metering.hold_ledger import HoldLedger
from billing.models import Hold
from billing.spending import Cap, Caps, Payer


def shrink_to_caps(ledger: HoldLedger, caps: Caps, seconds_of: Mapping[Hold, int]) -> None:
    """Each run keeps enough credit to pay for the seconds that it has already lasted. The caller saves the holds."""
    shrunk: list[Hold] = []
    for cap in caps.exceeded():
        group = {hold: seconds for hold, seconds in seconds_of.items() if cap in Payer.of(hold).caps}
        if group and (excess := caps.excess(cap)):
            shrunk += _shrink(ledger, caps, group, excess, cap)

    ledger.write()
    # As when a hold closes, the released credit may have expired, or may be needed to repay arrears.
    for wallet_id, hold in {hold.wallet_id: hold for hold in shrunk}.items():
        expire_credit(ledger.wallets[wallet_id], occasion=f"{hold.id}:{hold.shrinks}")
        repay_arrears(ledger.wallets[wallet_id], occasion=f"{hold.id}:{hold.shrinks}")


def _shrink(
    ledger: HoldLedger, caps: Caps, seconds_of: Mapping[Hold, int], excess: int, cap: Cap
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
        hold.short, hold.short_key = cap.kind, cap.key
        ledger.shrink(hold, amount)
        caps.commit(Payer.of(hold), -amount)
    return list(amounts)
