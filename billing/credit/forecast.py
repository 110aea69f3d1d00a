"""How fast a workspace is spending, and how long its credit lasts at that rate."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cache

from billing import clock
from billing.access import visible_wallet
from billing.alerts import standing_alerts
from billing.ledger.grants import Balance, current_balance
from billing.models.ledger import elapsed_seconds
from billing.tariff import SECONDS_PER_HOUR, Tariff
from workspaces.auth.actors import Actor

WARN_BELOW_SECONDS = 3600


@dataclass(frozen=True)
class CreditForecast:
    balance: Balance
    nanos_per_hour: int
    # All credit, held or not, less what running sandboxes would still be charged if they stopped now.
    left: int
    # None while nothing runs that costs anything.
    lasts_seconds: int | None
    alerts: list[str]

    @property
    def is_running_out(self) -> bool:
        return self.lasts_seconds is not None and self.lasts_seconds < WARN_BELOW_SECONDS


def credit_forecast(actor: Actor) -> CreditForecast:
    wallet = visible_wallet(actor)
    balance, now = current_balance(wallet), clock.now()
    runs, means, owed, rate = [], balance.total, 0, 0
    # The Sandboxes page shows this, and making a model of each of a thousand holds would slow it.
    holds = wallet.holds.filter(closed_at=None).values_list(
        *("started_at", "billed_seconds", "covered_seconds", "charged"),
        *("nanos_per_hour", "minimum_seconds", "increment_seconds"),
    )
    tariff_of = cache(Tariff)
    for started_at, billed, covered, charged, *price in holds:
        tariff, seconds = tariff_of(*price), elapsed_seconds(now, started_at, billed, covered)
        runs.append((tariff, seconds))
        means += charged
        owed += tariff.bill(seconds) if started_at else 0
        rate += tariff.nanos_per_hour
    return CreditForecast(
        balance,
        rate,
        left=max(means - owed, 0),
        lasts_seconds=_lasts_seconds(runs, means, rate) if rate else None,
        alerts=standing_alerts(wallet, balance),
    )


def _lasts_seconds(runs: list[tuple[Tariff, int]], means: int, rate: int) -> int:
    """The longest that all can go on, with their whole bills paid. Each run comes with its seconds so far."""
    evenly = (means - sum(tariff.cost(seconds) for tariff, seconds in runs)) * SECONDS_PER_HOUR // rate
    # An increment or a minimum brings the end forward, by its own length at most.
    step = max(max(tariff.increment_seconds, tariff.minimum_seconds) for tariff, _ in runs)
    candidates = range(max(evenly - step, 0), max(evenly, 0) + 1)
    paid = bisect_right(
        candidates, means, key=lambda more: sum(tariff.bill(ran + more) for tariff, ran in runs)
    )
    return candidates[max(paid - 1, 0)]
