"""Usage as flat rows, from which every export format is built."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce

from billing.models import Usage
from billing.tariff import SECONDS_PER_HOUR

_FIELDS = (
    "id",
    "day",
    "started_at",
    "seconds",
    "quantity",
    "amount",
    "late",
    "hold_id",
    "posting_id",
    "subject_name",
    "labels",
)
# The columns that come from a usage row's `Hold` or `Tally`, whichever the row has.
_SOURCE_COLUMNS = {
    **{name: Coalesce(f"hold__{name}", f"tally__{name}") for name in ("subject_id", "creator_email")},
    "price": Coalesce("hold__nanos_per_hour", "tally__nanos_per_unit"),
    "size": F("hold__size"),
    "multiplier": F("hold__multiplier"),
    "meter": F("tally__meter"),
    "kind": F("tally__subject_kind"),
}


def flat_rows(usage: QuerySet[Usage]) -> Any:
    return usage.annotate(**_SOURCE_COLUMNS).values_list(*_FIELDS, *_SOURCE_COLUMNS, named=True)


def quantity_text(row: Any) -> str:
    """Formats the row's quantity: hours for running time, and otherwise the meter's unit."""
    return f"{row.quantity if row.meter else Decimal(row.seconds) / SECONDS_PER_HOUR:.12f}"


def utc_text(moment: datetime) -> str:
    return f"{moment.replace(microsecond=0, tzinfo=None).isoformat()}Z"
