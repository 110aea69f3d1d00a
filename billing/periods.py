"""A range of whole days in UTC."""

from dataclasses import dataclass
from datetime import date, timedelta

from billing.months import next_month, previous_month
from common.errors import ApiError

MAX_DAYS = 5 * 366

_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Period:
    first: date
    last: date

    def __post_init__(self) -> None:
        if self.first > self.last:
            raise ApiError("invalid", f"The range begins on {self.first}, after its end on {self.last}.")

    def __str__(self) -> str:
        if self.is_one_month:
            return f"{self.first:%B %Y}"
        if self.first == self.last:
            return f"{self.last:%-d %b %Y}"
        if self.first.replace(day=1) == self.last.replace(day=1):
            return f"{self.first.day}–{self.last:%-d %b %Y}"
        year = "" if self.first.year == self.last.year else f" {self.first.year}"
        return f"{self.first:%-d %b}{year} – {self.last:%-d %b %Y}"

    @classmethod
    def of_month(cls, month: date) -> "Period":
        return cls(month, next_month(month) - _DAY)

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1

    @property
    def is_one_month(self) -> bool:
        return self == Period.of_month(self.first.replace(day=1))

    @property
    def query(self) -> dict[str, str]:
        """The parameters with which a Billing page shows this period."""
        if self.is_one_month:
            return {"month": f"{self.first:%Y-%m}"}
        return {"from": self.first.isoformat(), "to": self.last.isoformat()}

    def before(self, today: date) -> "Period":
        """Returns the period to compare with: the same number of months, or else of days, just before this one.

        Of a period that has not ended, only as many days are compared as have begun.
        """
        first = self.first - self.days * _DAY
        if self.first.day == 1 and (self.last + _DAY).day == 1:
            first = self.first
            for _ in self._split_by_month():
                first = previous_month(first)

        last = self.first - _DAY
        return Period(
            first, min(last, first + (today - self.first)) if self.first <= today < self.last else last
        )

    def split(self) -> tuple[str, list["Period"]]:
        """Returns the days, weeks or months of the period, whichever suit a chart, and which of those they are."""
        if self.days > MAX_DAYS:
            raise ApiError("too_large", "A range covers at most five years.", field="to")
        if self.days > 366:
            return "month", self._split_by_month()

        days = [self.first + count * _DAY for count in range(self.days)]
        if self.days <= 62:
            return "day", [Period(day, day) for day in days]
        starts = (day for day in days if day == self.first or day.weekday() == 0)
        return "week", [Period(day, min(day + (6 - day.weekday()) * _DAY, self.last)) for day in starts]

    def _split_by_month(self) -> list["Period"]:
        parts, first = [], self.first
        while first <= self.last:
            parts.append(Period(first, min(next_month(first) - _DAY, self.last)))
            first = next_month(first)
        return parts
