"""Usage as CSV, JSON or FinOps FOCUS, in batches, so that a range of any length takes little memory."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

from django.conf import settings
from django.db.models import Max

from billing.models import Total, Usage, Wallet
from billing.money import to_text
from billing.months import next_month, start_of_day
from billing.tariff import SECONDS_PER_HOUR
from workspaces.refusals import Refusal
from workspaces.spreadsheets import BYTE_ORDER_MARK, csv_lines

Format = Literal["csv", "json", "focus"]

BATCH_ROWS = 2000
MAX_LABEL_COLUMNS = 100

_OF_HOLD = ("subject_id", "subject_name", "creator_email", "size", "multiplier", "nanos_per_hour", "labels")
_FIELDS = (
    "id",
    "day",
    "started_at",
    "seconds",
    "amount",
    "late",
    "hold_id",
    *(f"hold__{name}" for name in _OF_HOLD),
)
_COLUMNS = ["date", "started_at", "sandbox", "sandbox_id", "run_id", "creator", "meter", "size", "multiplier"]
_COLUMNS += ["price_per_hour", "seconds", "amount", "currency", "late"]
_FOCUS_COLUMNS = """
    BilledCost BillingAccountId BillingAccountName BillingCurrency BillingPeriodEnd BillingPeriodStart ChargeCategory
    ChargeClass ChargeDescription ChargeFrequency ChargePeriodEnd ChargePeriodStart ConsumedQuantity ConsumedUnit
    ContractedCost ContractedUnitPrice EffectiveCost HostProviderName InvoiceIssuerName ListCost ListUnitPrice
    PricingQuantity PricingUnit ProviderName PublisherName ResourceId ResourceName ResourceType ServiceCategory
    ServiceName ServiceProviderName ServiceSubcategory SkuId SkuMeter SkuPriceDetails SkuPriceId Tags x_Creator
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class Export:
    """From `first` to `last`, both included, by the day on which each row is booked."""

    wallet: Wallet
    first: date
    last: date
    format: Format

    def __post_init__(self) -> None:
        if self.first > self.last:
            raise Refusal("invalid", f"The range begins on {self.first}, after its end on {self.last}.")

    @property
    def file_name(self) -> str:
        ending = {"csv": ".csv", "json": ".json", "focus": "-focus.csv"}[self.format]
        return f"{self.wallet.workspace}-usage-{self.first}-{self.last}{ending}"

    @property
    def content_type(self) -> str:
        return "application/json" if self.format == "json" else "text/csv; charset=utf-8"

    def pieces(self) -> Iterator[bytes]:
        """Each step makes its own query, so no connection is held while the reader is slow."""
        writers = {"csv": self._csv, "json": self._json, "focus": self._focus}
        return (piece.encode() for piece in writers[self.format]())

    def _batches(self) -> Iterator[list[Any]]:
        newest = Usage.objects.aggregate(newest=Max("id", default=0))["newest"]
        rows = (
            self.wallet.usage.filter(id__lte=newest).order_by("day", "id").values_list(*_FIELDS, named=True)
        )
        day, after = self.first, 0
        # The rest of one day and then the next days, as two queries, since each is then one stretch of the index.
        while batch := list(rows.filter(day=day, id__gt=after)[:BATCH_ROWS]) or list(
            rows.filter(day__gt=day, day__lte=self.last)[:BATCH_ROWS]
        ):
            yield batch
            day, after = batch[-1].day, batch[-1].id

    def _json(self) -> Iterator[str]:
        yield '{"usage": ['
        for count, batch in enumerate(self._batches()):
            yield ("," if count else "") + ",".join(f"\n{json.dumps(_record(row))}" for row in batch)
        yield "\n]}\n"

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
        yield csv_lines([_FOCUS_COLUMNS])
        for batch in self._batches():
            records = (_focus_record(row, self.wallet) for row in batch)
            yield csv_lines([[record[name] for name in _FOCUS_COLUMNS] for record in records])

    def _label_names(self) -> list[str]:
        totals = Total.objects.filter(wallet=self.wallet, dimension=Total.Dimension.LABEL)
        keys = (
            totals.filter(month__range=(self.first.replace(day=1), self.last))
            .exclude(key="")
            .values_list("key", flat=True)
        )
        names = sorted({key.partition("=")[0] for key in keys})
        if len(names) > MAX_LABEL_COLUMNS:
            raise Refusal(
                "too_large",
                f"CSV has a column for each label, and takes {MAX_LABEL_COLUMNS}. Export JSON or FOCUS.",
            )
        return names


def _record(row: Any) -> dict[str, Any]:
    return {
        "date": row.day.isoformat(),
        "started_at": _time(row.started_at),
        "sandbox": row.hold__subject_name,
        "sandbox_id": str(row.hold__subject_id),
        "run_id": str(row.hold_id),
        "creator": row.hold__creator_email,
        "meter": "compute",
        "size": row.hold__size,
        "multiplier": f"{row.hold__multiplier.normalize():f}",
        "price_per_hour": to_text(row.hold__nanos_per_hour),
        "seconds": row.seconds,
        "amount": to_text(row.amount),
        "currency": settings.CURRENCY,
        "late": row.late,
        "labels": row.hold__labels,
    }


def _focus_record(row: Any, wallet: Wallet) -> dict[str, Any]:
    price, month = to_text(row.hold__nanos_per_hour), row.day.replace(day=1)
    providers = (
        "HostProviderName",
        "InvoiceIssuerName",
        "ProviderName",
        "PublisherName",
        "ServiceProviderName",
    )
    return {
        **dict.fromkeys(("BilledCost", "ContractedCost", "EffectiveCost", "ListCost"), to_text(row.amount)),
        **dict.fromkeys(("ContractedUnitPrice", "ListUnitPrice"), price),
        **dict.fromkeys(providers, "Sandglass"),
        "BillingAccountId": wallet.pk,
        "BillingAccountName": wallet.workspace.name,
        "BillingCurrency": settings.CURRENCY,
        "BillingPeriodEnd": _time(start_of_day(next_month(month))),
        "BillingPeriodStart": _time(start_of_day(month)),
        "ChargeCategory": "Usage",
        "ChargeClass": "Correction" if row.late else None,
        "ChargeDescription": f"Running time of a {row.hold__size} sandbox",
        "ChargeFrequency": "Usage-Based",
        "ChargePeriodEnd": _time(row.started_at + timedelta(seconds=row.seconds)),
        "ChargePeriodStart": _time(row.started_at),
        "ConsumedQuantity": row.seconds,
        "ConsumedUnit": "Seconds",
        "PricingQuantity": f"{Decimal(row.seconds) / SECONDS_PER_HOUR:.12f}",
        "PricingUnit": "Hours",
        "ResourceId": row.hold__subject_id,
        "ResourceName": row.hold__subject_name,
        "ResourceType": "Sandbox",
        "ServiceCategory": "Compute",
        "ServiceName": "Sandboxes",
        "ServiceSubcategory": "Virtual Machines",
        "SkuId": row.hold__size,
        "SkuMeter": "Running time",
        "SkuPriceDetails": None,
        "SkuPriceId": f"{row.hold__size}@{price}",
        "Tags": json.dumps(row.hold__labels) if row.hold__labels else None,
        "x_Creator": row.hold__creator_email,
    }


def _time(moment: datetime) -> str:
    return f"{moment.replace(microsecond=0, tzinfo=None).isoformat()}Z"
