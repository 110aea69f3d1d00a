"""The arithmetic of one price. Costs come from a run's total seconds, so rounding never accumulates."""

from dataclasses import dataclass

from django.conf import settings

SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class Tariff:
    nanos_per_hour: int
    minimum_seconds: int = 0
    increment_seconds: int = 1

    @property
    def opening_cost(self) -> int:
        """The credit that starting a sandbox reserves."""
        return self.bill(settings.HOLD_SECONDS)

    def cost(self, seconds: int) -> int:
        return self.nanos_per_hour * seconds // SECONDS_PER_HOUR

    def billable(self, seconds: int) -> int:
        """Returns the seconds that a finished run of this length is billed for."""
        # An increment longer than a second counts from the moment that the run starts.
        increments = max(-(-seconds // self.increment_seconds), self.increment_seconds > 1)
        return max(increments * self.increment_seconds, self.minimum_seconds)

    def bill(self, seconds: int) -> int:
        """Returns the cost of a finished run of this length."""
        return self.cost(self.billable(seconds))

    def paid_seconds(self, seconds: int) -> int:
        """Returns the total length that a run of this length can reach before its bill grows."""
        billable = self.billable(seconds)
        return billable - billable % self.increment_seconds

    def seconds_for(self, nanos: int, *, at_most: int) -> int:
        """Returns the length of the longest run, up to `at_most`, whose final bill `nanos` would pay."""
        if self.bill(at_most) <= nanos:
            return at_most

        seconds = ((nanos + 1) * SECONDS_PER_HOUR - 1) // self.nanos_per_hour
        return seconds - seconds % self.increment_seconds if seconds >= self.minimum_seconds else 0
