"""How fast a workspace is spending, and how long its credit lasts at that rate."""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cache

from billing import clock
from billing.access import visible_wallet
from billing.alerts import current_alert_messages
from billing.ledger.grants import Balance, current_balance
from billing.models.ledger import elapsed_seconds
from billing.tariff import SECONDS_PER_HOUR, Tariff
from workspaces.auth.actors import Actor

WARN_BELOW_SECONDS = 3600


@dataclass(frozen=True)
class CreditForecast:
    balance: Balance
    nanos_per_hour: int
    # All credit, held or not, minus what running sandboxes would still be charged if they stopped now.
    left: int
    # None while no running sandbox costs anything.
    lasts_seconds: int | None
    alerts: list[str]

    @property
    def is_running_out(self) -> bool:
        return self.lasts_seconds is not None and self.lasts_seconds < WARN_BELOW_SECONDS


def credit_forecast(actor: Actor) -> CreditForecast:
    wallet = visible_wallet(actor)
    balance, now = current_balance(wallet), clock.now()
    runs, funds, owed, rate = [], balance.total, 0, 0
    # The Sandboxes page shows the forecast, and building a model instance for a thousand holds would slow it down.
    holds = wallet.holds.filter(closed_at=None).values_list(
        *("started_at", "billed_seconds", "covered_seconds", "charged"),
        *("nanos_per_hour", "minimum_seconds", "increment_seconds"),
    )
    tariff_of = cache(Tariff)
    for started_at, billed, covered, charged, *price in holds:
        tariff, seconds = tariff_of(*price), elapsed_seconds(now, started_at, billed, covered)
        runs.append((tariff, seconds))
        funds += charged
        owed += tariff.bill(seconds) if started_at else 0
        rate += tariff.nanos_per_hour
    return CreditForecast(
        balance,
        rate,
        left=max(funds - owed, 0),
        lasts_seconds=_lasts_seconds(runs, funds, rate) if rate else None,
        alerts=current_alert_messages(wallet, balance),
    )


def _lasts_seconds(runs: list[tuple[Tariff, int]], funds: int, rate: int) -> int:
    """Returns how long all runs can continue with their final bills still covered by `funds`.

    Each item of `runs` is a run's tariff and the seconds that the run has lasted so far.
    """
    evenly = (funds - sum(tariff.cost(seconds) for tariff, seconds in runs)) * SECONDS_PER_HOUR // rate
    # A billing increment or minimum makes the credit run out earlier, but by no more than its own length.
    step = max(max(tariff.increment_seconds, tariff.minimum_seconds) for tariff, _ in runs)
    candidates = range(max(evenly - step, 0), max(evenly, 0) + 1)
    paid = bisect_right(
        candidates, funds, key=lambda more: sum(tariff.bill(ran + more) for tariff, ran in runs)
    )
    return candidates[max(paid - 1, 0)]
