"""The recent past in equal steps, for a chart."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django import forms
from django.db.models import DateTimeField, Func, Value
from django.utils import timezone

from common.forms.base import Form

# Samples are kept in buckets of this length, for this long.
BUCKET = timedelta(minutes=5)
KEEP_FOR = timedelta(days=8)

# The length and the number of each span's steps.
SPANS = {"1h": (BUCKET, 12), "24h": (6 * BUCKET, 48), "7d": (48 * BUCKET, 42)}
DEFAULT_SPAN = "24h"

_ORIGIN = datetime(2000, 1, 1, tzinfo=UTC)


def floor_time(moment: datetime, step: timedelta = BUCKET) -> datetime:
    return moment - (moment - _ORIGIN) % step


@dataclass(frozen=True)
class Timeline:
    span: str
    step: timedelta
    starts: list[datetime]

    spans = tuple(SPANS)

    @classmethod
    def of(cls, span: str) -> "Timeline":
        step, count = SPANS[span]
        last = floor_time(timezone.now(), step)
        return cls(span, step, [last - number * step for number in reversed(range(count))])

    def step_of(self, column: str) -> Any:
        """The start of the step that a row is in, as an expression."""
        return Func(
            Value(self.step), column, Value(_ORIGIN), function="date_bin", output_field=DateTimeField()
        )

    def names(self, start: datetime) -> tuple[str, str]:
        """The step's short label and its whole title, in the reader's time zone."""
        begins, ends = timezone.localtime(start), timezone.localtime(start + self.step)
        return f"{begins:{'%a %-d' if self.span == '7d' else '%H:%M'}}", f"{begins:%a %H:%M}–{ends:%H:%M}"


class SpanForm(Form):
    span = forms.ChoiceField(choices={name: name for name in SPANS}, required=False)

    def timeline(self) -> Timeline:
        return Timeline.of(self.cleaned_data["span"] or DEFAULT_SPAN)
