"""Usage and credit as rows of FinOps FOCUS.

Bought credit is billed on a Purchase row, and using it is only an effective cost. Usage that free credit pays for is
billed, and a Credit row then subtracts the same amount. Arrears count as bought credit that is used in advance. So,
over all time, the billed cost minus the effective cost is the bought credit that is left.
"""

import json
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.db.models import Q, Sum

from billing.models import ON_STATEMENTS, OWNED, Account, Entry, Grant, Meter, Posting, Wallet
from billing.money import to_decimal, to_text
from billing.months import day_of, next_month, start_of_day
from billing.reports.rows import quantity_text, utc_text

Record = dict[str, Any]

FOCUS_COLUMNS = """
    BilledCost BillingAccountId BillingAccountName BillingCurrency BillingPeriodEnd BillingPeriodStart ChargeCategory
    ChargeClass ChargeDescription ChargeFrequency ChargePeriodEnd ChargePeriodStart ConsumedQuantity ConsumedUnit
    ContractedCost ContractedUnitPrice EffectiveCost HostProviderName InvoiceIssuerName ListCost ListUnitPrice
    PricingQuantity PricingUnit ProviderName PublisherName ResourceId ResourceName ResourceType ServiceCategory
    ServiceName ServiceProviderName ServiceSubcategory SkuId SkuMeter SkuPriceDetails SkuPriceId Tags x_Creator
""".split()  # noqa: SIM905
BATCH_POSTINGS = 500

_COSTS = ("BilledCost", "ContractedCost", "EffectiveCost", "ListCost")
_PROVIDERS = ("HostProviderName", "InvoiceIssuerName", "ProviderName", "PublisherName", "ServiceProviderName")
_PREPAID = {
    "ServiceCategory": "Other",
    "ServiceName": "Prepaid credit",
    "ServiceSubcategory": "Other (Other)",
}


class FocusRows:
    def __init__(self, wallet: Wallet) -> None:
        self._wallet = wallet
        self._free_grants = _free_grants(wallet)

    def of_usage(self, rows: Sequence[Any]) -> Iterator[list[Any]]:
        entries = Entry.objects.filter(
            posting__in=[row.posting_id for row in rows], account__grant__in=self._free_grants
        )
        free = dict(entries.values_list("posting").annotate(Sum("amount")))
        for row in rows:
            given = -int(free.get(row.posting_id, 0))
            facts = _subject(row) | _period(row.started_at, row.seconds, row.day)
            costs = {"BilledCost": to_text(given), "EffectiveCost": to_text(row.amount)}
            yield self._cells(facts | _usage(row) | costs)
            if given:
                yield self._cells(facts | _credit(-given, "Paid from free credit", "Usage-Based"))

    def of_credit(self, first: date, last: date) -> Iterator[list[list[Any]]]:
        """Yields the purchases, refunds and expiries from day `first` to day `last`, in batches."""
        postings = self._wallet.postings.filter(
            month__range=(first.replace(day=1), last), kind__in=[*ON_STATEMENTS, Posting.Kind.REPAYMENT]
        ).prefetch_related("entries__account")
        after = 0
        while batch := list(postings.filter(pk__gt=after).order_by("pk")[:BATCH_POSTINGS]):
            within = (posting for posting in batch if first <= day_of(_moment_of(posting)) <= last)
            yield [self._cells(record) for posting in within for record in self._of_posting(posting)]
            after = batch[-1].pk

    def _of_posting(self, posting: Posting) -> Iterator[Record]:
        owned = [entry for entry in posting.entries.all() if entry.account.kind in OWNED]
        free = sum(entry.amount for entry in owned if entry.account.grant_id in self._free_grants)
        bought = posting.change - free
        facts = _PREPAID | _period(_moment_of(posting), 0, posting.month)

        if bought and posting.kind == Posting.Kind.EXPIRY:
            yield facts | _expiry(-bought, posting.description)
        elif bought:
            yield facts | _purchase(bought, posting.description)
        # Free credit gains a cash value when it is refunded or when it repays arrears.
        if free and posting.kind in (Posting.Kind.REFUND, Posting.Kind.REPAYMENT):
            yield facts | _credit(free, f"{posting.description}, from free credit", "One-Time")

    def _cells(self, record: Record) -> list[Any]:
        record = record | dict.fromkeys(_PROVIDERS, "Sandglass")
        record |= {
            "BillingAccountId": self._wallet.pk,
            "BillingAccountName": self._wallet.workspace.name,
            "BillingCurrency": settings.CURRENCY,
        }
        return [record.get(name) for name in FOCUS_COLUMNS]


def _free_grants(wallet: Wallet) -> set[int | None]:
    """Returns the ids of free grants: allowances, the welcome credit, and the operator's adjustments."""
    gifts = wallet.postings.filter(Q(key="welcome") | Q(key__startswith="operator:adjustment:"))
    entries = Entry.objects.filter(posting__in=gifts, account__kind=Account.Kind.CREDIT, amount__gt=0)
    allowances = wallet.grants.filter(kind=Grant.Kind.ALLOWANCE)
    return {*entries.values_list("account__grant", flat=True), *allowances.values_list("pk", flat=True)}


def _moment_of(posting: Posting) -> datetime:
    """Keeps a posting's time within its month. Credit that expires at a month's end is posted after that end."""
    return min(posting.created_at, start_of_day(next_month(posting.month)) - timedelta(seconds=1))


def _period(start: datetime, seconds: int, booked_on: date) -> Record:
    return {
        "BillingPeriodStart": utc_text(start_of_day(booked_on.replace(day=1))),
        "BillingPeriodEnd": utc_text(start_of_day(next_month(booked_on))),
        "ChargePeriodStart": utc_text(start),
        "ChargePeriodEnd": utc_text(start + timedelta(seconds=max(seconds, 1))),
    }


def _subject(row: Any) -> Record:
    return {
        "ChargeClass": "Correction" if row.late else None,
        "ResourceId": row.subject_id,
        "ResourceName": row.subject_name,
        "ResourceType": (row.kind or "sandbox").capitalize(),
        "ServiceCategory": "Storage" if row.meter else "Compute",
        "ServiceName": "Drives and snapshots" if row.meter else "Sandboxes",
        "ServiceSubcategory": "Block Storage" if row.meter else "Virtual Machines",
        "Tags": json.dumps(row.labels) if row.labels else None,
        "x_Creator": row.creator_email,
    }


def _usage(row: Any) -> Record:
    price, quantity = to_text(row.price), quantity_text(row)
    record = {
        "ChargeCategory": "Usage",
        "ChargeFrequency": "Usage-Based",
        "PricingQuantity": quantity,
        "SkuId": row.meter or row.size,
        "SkuPriceId": f"{row.meter or row.size}@{price}",
        **dict.fromkeys(("ContractedUnitPrice", "ListUnitPrice"), price),
        **dict.fromkeys(("ContractedCost", "ListCost"), f"{Decimal(price) * Decimal(quantity):f}"),
    }
    if not row.meter:
        return record | {
            "ChargeDescription": f"Running time of a {row.size} sandbox",
            "ConsumedQuantity": row.seconds,
            "ConsumedUnit": "Seconds",
            "PricingUnit": "Hours",
            "SkuMeter": "Running time",
        }

    meter = Meter(row.meter)
    return record | {
        "ChargeDescription": f"{meter.label} of a {row.kind}",
        "ConsumedQuantity": quantity,
        **dict.fromkeys(("ConsumedUnit", "PricingUnit"), "GB-Months" if meter == Meter.STORAGE else "GB"),
        "SkuMeter": meter.label,
    }


def _purchase(nanos: int, description: str) -> Record:
    """Credit is bought at its face value."""
    return {
        "ChargeCategory": "Purchase",
        "ChargeDescription": description,
        "ChargeFrequency": "One-Time",
        **dict.fromkeys((*_COSTS, "PricingQuantity"), _figure(nanos)),
        "EffectiveCost": to_text(0),
        **dict.fromkeys(("ContractedUnitPrice", "ListUnitPrice"), "1.00"),
        "PricingUnit": "Credits",
        **dict.fromkeys(("SkuId", "SkuPriceId"), "credit"),
        "SkuMeter": "Prepaid credit",
    }


def _credit(nanos: int, description: str, frequency: str) -> Record:
    return {
        "ChargeCategory": "Credit",
        "ChargeDescription": description,
        "ChargeFrequency": frequency,
        **dict.fromkeys(_COSTS, _figure(nanos)),
    }


def _expiry(nanos: int, description: str) -> Record:
    return {
        "ChargeCategory": "Adjustment",
        "ChargeDescription": description,
        "ChargeFrequency": "One-Time",
        **dict.fromkeys(_COSTS, to_text(0)),
        "EffectiveCost": to_text(nanos),
    }


def _figure(nanos: int) -> Decimal:
    """Returns a number, since the CSV writer would escape negative text as a formula."""
    return to_decimal(nanos)
