"""Usage as CSV, JSON or FinOps FOCUS, in batches, so that a range of any length takes little memory."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

from django.conf import settings
from django.db.models import F, Max
from django.db.models.functions import Coalesce
from django.http import StreamingHttpResponse

from billing.access import find_month, visible_wallet
from billing.models import Meter, Total, Usage, Wallet
from billing.money import to_text
from billing.months import next_month, start_of_day
from billing.pricing.tariff import SECONDS_PER_HOUR
from common.exports import BYTE_ORDER_MARK, content_type_of, csv_lines, json_pieces
from common.quantities import parse_day
from common.refusals import Refusal
from workspaces.actors import Actor
from workspaces.connections.downloads import attachment

Format = Literal["csv", "json", "focus"]

BATCH_ROWS = 2000
MAX_LABEL_COLUMNS = 100

_FIELDS = ("id", "day", "started_at", "seconds", "quantity", "amount", "late", "hold_id")
# What a row takes from its hold or from its tally, whichever it has.
_OF_SOURCE = {
    **{
        name: Coalesce(f"hold__{name}", f"tally__{name}")
        for name in ("subject_id", "subject_name", "creator_email", "labels")
    },
    "price": Coalesce("hold__nanos_per_hour", "tally__nanos_per_unit"),
    "size": F("hold__size"),
    "multiplier": F("hold__multiplier"),
    "meter": F("tally__meter"),
    "kind": F("tally__subject_kind"),
}
_COLUMNS = """
    date started_at sandbox sandbox_id run_id creator meter size multiplier price_per_hour seconds amount currency
    late kind quantity unit unit_price
""".split()  # noqa: SIM905
_FOCUS_COLUMNS = """
    BilledCost BillingAccountId BillingAccountName BillingCurrency BillingPeriodEnd BillingPeriodStart ChargeCategory
    ChargeClass ChargeDescription ChargeFrequency ChargePeriodEnd ChargePeriodStart ConsumedQuantity ConsumedUnit
    ContractedCost ContractedUnitPrice EffectiveCost HostProviderName InvoiceIssuerName ListCost ListUnitPrice
    PricingQuantity PricingUnit ProviderName PublisherName ResourceId ResourceName ResourceType ServiceCategory
    ServiceName ServiceProviderName ServiceSubcategory SkuId SkuMeter SkuPriceDetails SkuPriceId Tags x_Creator
""".split()  # noqa: SIM905


def export_for(
    actor: Actor, format: Format, month: str | None, first: str | None, last: str | None
) -> StreamingHttpResponse:
    wallet = visible_wallet(actor)
    start = find_month(wallet, month)
    days = (
        parse_day(first) if first else start,
        parse_day(last) if last else next_month(start) - timedelta(days=1),
    )
    wanted = Export(wallet, *days, format)
    return attachment(wanted.pieces(), name=wanted.file_name, content_type=content_type_of(format))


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

    def pieces(self) -> Iterator[bytes]:
        """Each step makes its own query, so no connection is held while the reader is slow."""
        writers = {"csv": self._csv, "json": self._json, "focus": self._focus}
        return (piece.encode() for piece in writers[self.format]())

    def _batches(self) -> Iterator[list[Any]]:
        newest = Usage.objects.aggregate(newest=Max("id", default=0))["newest"]
        rows = (
            self.wallet.usage.filter(id__lte=newest)
            .annotate(**_OF_SOURCE)
            .order_by("day", "id")
            .values_list(*_FIELDS, *_OF_SOURCE, named=True)
        )
        day, after = self.first, 0
        # The rest of one day and then the next days, as two queries, since each is then one stretch of the index.
        while batch := list(rows.filter(day=day, id__gt=after)[:BATCH_ROWS]) or list(
            rows.filter(day__gt=day, day__lte=self.last)[:BATCH_ROWS]
        ):
            yield batch
            day, after = batch[-1].day, batch[-1].id

    def _json(self) -> Iterator[str]:
        return json_pieces("usage", (map(_record, batch) for batch in self._batches()))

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
    """For a drive or a snapshot, `sandbox` and `sandbox_id` are its name and id, and `kind` says so."""
    is_run = row.hold_id is not None
    return {
        "date": row.day.isoformat(),
        "started_at": _time(row.started_at),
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
        "quantity": _quantity(row),
        "unit": "hour" if is_run else Meter(row.meter).unit,
        "unit_price": to_text(row.price),
        "labels": row.labels,
    }


def _focus_record(row: Any, wallet: Wallet) -> dict[str, Any]:
    price, month = to_text(row.price), row.day.replace(day=1)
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
        "ChargeDescription": f"Running time of a {row.size} sandbox",
        "ChargeFrequency": "Usage-Based",
        "ChargePeriodEnd": _time(row.started_at + timedelta(seconds=max(row.seconds, 1))),
        "ChargePeriodStart": _time(row.started_at),
        "ConsumedQuantity": row.seconds,
        "ConsumedUnit": "Seconds",
        "PricingQuantity": _quantity(row),
        "PricingUnit": "Hours",
        "ResourceId": row.subject_id,
        "ResourceName": row.subject_name,
        "ResourceType": "Sandbox",
        "ServiceCategory": "Compute",
        "ServiceName": "Sandboxes",
        "ServiceSubcategory": "Virtual Machines",
        "SkuId": row.size,
        "SkuMeter": "Running time",
        "SkuPriceDetails": None,
        "SkuPriceId": f"{row.size}@{price}",
        "Tags": json.dumps(row.labels) if row.labels else None,
        "x_Creator": row.creator_email,
        **(_focus_storage(row, Meter(row.meter), price) if row.meter else {}),
    }


def _focus_storage(row: Any, meter: Meter, price: str) -> dict[str, Any]:
    return {
        **dict.fromkeys(("ConsumedUnit", "PricingUnit"), "GB-Months" if meter == Meter.STORAGE else "GB"),
        "ChargeDescription": f"{meter.label} of a {row.kind}",
        "ConsumedQuantity": _quantity(row),
        "ResourceType": row.kind.capitalize(),
        "ServiceCategory": "Storage",
        "ServiceName": "Drives and snapshots",
        "ServiceSubcategory": "Block Storage",
        "SkuId": meter.value,
        "SkuMeter": meter.label,
        "SkuPriceId": f"{meter.value}@{price}",
    }


def _quantity(row: Any) -> str:
    return f"{row.quantity if row.meter else Decimal(row.seconds) / SECONDS_PER_HOUR:.12f}"


def _time(moment: datetime) -> str:
    return f"{moment.replace(microsecond=0, tzinfo=None).isoformat()}Z"
