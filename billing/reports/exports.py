"""Usage as CSV, JSON or FinOps FOCUS, in batches, so that a range of any length takes little memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from django.conf import settings
from django.db.models import Max
from django.http import StreamingHttpResponse

from billing.access import find_period, visible_wallet
from billing.models import Meter, Total, Usage, Wallet
from billing.money import to_text
from billing.periods import Period
from billing.reports.focus import FOCUS_COLUMNS, FocusRows
from billing.reports.rows import flat_rows, quantity_text, utc_text
from billing.reports.usage import Selection
from common.errors import ApiError
from common.exports import BYTE_ORDER_MARK, content_type_of, csv_lines, json_chunks
from workspaces.auth.actors import Actor
from workspaces.web.downloads import attachment

Format = Literal["csv", "json", "focus"]

BATCH_ROWS = 2000
MAX_LABEL_COLUMNS = 100

_COLUMNS = """
    date started_at sandbox sandbox_id run_id creator meter size multiplier price_per_hour seconds amount currency
    late kind quantity unit unit_price
""".split()  # noqa: SIM905


def export_for(
    actor: Actor, format: Format, month: str | None, first: str | None, last: str | None, *, by: str, key: str
) -> StreamingHttpResponse:
    wallet = visible_wallet(actor)
    wanted = Export(wallet, find_period(wallet, month, first, last), format, Selection.find(wallet, by, key))
    return attachment(wanted.chunks(), name=wanted.file_name, content_type=content_type_of(format))


@dataclass(frozen=True)
class Export:
    """An export of the usage that was booked in a period."""

    wallet: Wallet
    period: Period
    format: Format
    only: Selection

    @property
    def file_name(self) -> str:
        ending = {"csv": ".csv", "json": ".json", "focus": "-focus.csv"}[self.format]
        part = f"-by-{self.only.dimension}" if self.only.dimension else ""
        return f"{self.wallet.workspace}-usage{part}-{self.period.first}-{self.period.last}{ending}"

    def chunks(self) -> Iterator[bytes]:
        """Each chunk makes its own query, so a slow reader holds no database connection."""
        writers = {"csv": self._csv, "json": self._json, "focus": self._focus}
        return (chunk.encode() for chunk in writers[self.format]())

    def _batches(self) -> Iterator[list[Any]]:
        newest = Usage.objects.aggregate(newest=Max("id", default=0))["newest"]
        rows = flat_rows(self.wallet.usage.filter(self.only.condition, id__lte=newest).order_by("day", "id"))
        day, after = self.period.first, 0
        # One query reads the rest of a day and another the following days, so that each scans one range of the index.
        while batch := list(rows.filter(day=day, id__gt=after)[:BATCH_ROWS]) or list(
            rows.filter(day__gt=day, day__lte=self.period.last)[:BATCH_ROWS]
        ):
            yield batch
            day, after = batch[-1].day, batch[-1].id

    def _json(self) -> Iterator[str]:
        return json_chunks("usage", (map(_record, batch) for batch in self._batches()))

    def _csv(self) -> Iterator[str]:
        labels = self._label_names()
        yield BYTE_ORDER_MARK + csv_lines([[*_COLUMNS, *(f"label:{name}" for name in labels)]])
        for batch in self._batches():
            records = map(_record, batch)
            yield csv_lines(
                [
                    [*(r[name] for name in _COLUMNS), *(r["labels"].get(name) for name in labels)]
                    for r in records
                ]
            )

    def _focus(self) -> Iterator[str]:
        """A filtered export leaves out purchases, since they belong to no sandbox, person or label."""
        rows = FocusRows(self.wallet)
        yield csv_lines([FOCUS_COLUMNS])
        yield from (csv_lines(rows.of_usage(batch)) for batch in self._batches())
        if not self.only.dimension:
            yield from map(csv_lines, rows.of_credit(self.period.first, self.period.last))

    def _label_names(self) -> list[str]:
        totals = Total.objects.filter(wallet=self.wallet, dimension=Total.Dimension.LABEL)
        keys = (
            totals.filter(month__range=(self.period.first.replace(day=1), self.period.last))
            .exclude(key="")
            .values_list("key", flat=True)
        )
        names = sorted({key.partition("=")[0] for key in keys})
        if len(names) > MAX_LABEL_COLUMNS:
            raise ApiError(
                "too_large",
                f"CSV has a column for each label, and takes {MAX_LABEL_COLUMNS}. Export JSON or FOCUS.",
            )
        return names


def _record(row: Any) -> dict[str, Any]:
    """For a drive or a snapshot, `sandbox` and `sandbox_id` hold that item's name and id, and `kind` names it."""
    is_run = row.hold_id is not None
    return {
        "date": row.day.isoformat(),
        "started_at": utc_text(row.started_at),
        "sandbox": row.subject_name,
        "sandbox_id": str(row.subject_id),
        "run_id": str(row.hold_id) if is_run else None,
        "creator": row.creator_email,
        "meter": row.meter or "compute",
        "size": row.size,
        "multiplier": f"{row.multiplier.normalize():f}" if is_run else None,
        "price_per_hour": to_text(row.price) if is_run else None,
        "seconds": row.seconds if is_run else 0,
        "amount": to_text(row.amount),
        "currency": settings.CURRENCY,
        "late": row.late,
        "kind": row.kind or "sandbox",
        "quantity": quantity_text(row),
        "unit": "hour" if is_run else Meter(row.meter).unit,
        "unit_price": to_text(row.price),
        "labels": row.labels,
    }
