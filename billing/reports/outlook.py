"""How fast a workspace is spending, and how long its credit lasts at that rate."""

from dataclasses import dataclass

from django.utils import timezone

from billing.access import visible_wallet
from billing.alerts import standing_alerts
from billing.credit.grants import Balance, current_balance
from billing.pricing.tariff import SECONDS_PER_HOUR, Tariff
from workspaces.actors import Actor

WARN_BELOW_SECONDS = 3600


@dataclass(frozen=True)
class Outlook:
    balance: Balance
    nanos_per_hour: int
    # All credit, held or not, less what running sandboxes have used since they were last charged.
    left: int
    alerts: list[str]

    @property
    def lasts_seconds(self) -> int | None:
        return self.left * SECONDS_PER_HOUR // self.nanos_per_hour if self.nanos_per_hour else None

    @property
    def is_running_out(self) -> bool:
        return self.lasts_seconds is not None and self.lasts_seconds < WARN_BELOW_SECONDS


def outlook_of(actor: Actor) -> Outlook:
    wallet = visible_wallet(actor)
    balance, now = current_balance(wallet), timezone.now()
    rate = unsettled = 0
    columns = ("nanos_per_hour", "started_at", "covered_seconds", "charged")
    for per_hour, started_at, covered, charged in wallet.holds.filter(closed_at=None).values_list(*columns):
        rate += per_hour
        seconds = min(int((now - (started_at or now)).total_seconds()), covered)
        unsettled += max(Tariff(per_hour).cost(seconds) - charged, 0)
    return Outlook(balance, rate, max(balance.total - unsettled, 0), standing_alerts(wallet, balance))
