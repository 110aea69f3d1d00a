"""Pages through a list, newest first, with a cursor that stays valid when rows are added."""

import base64
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Model, Q, QuerySet

from common.errors import ApiError

DEFAULT_LIMIT = 100
MAX_LIMIT = 500

Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True)
class Page(Generic[Row]):
    rows: list[Row]
    next_cursor: str | None


def page_of(
    rows: QuerySet[Row], cursor: str | None, limit: int = DEFAULT_LIMIT, *, by: str = "created_at"
) -> Page[Row]:
    """`by` is the time field that the rows are ordered by."""
    if cursor:
        rows = _after(rows, cursor, by)

    found = list(rows.order_by(f"-{by}", "-pk")[: limit + 1])
    return Page(found[:limit], _cursor_of(found[limit - 1], by) if len(found) > limit else None)


def _cursor_of(row: Any, by: str) -> str:
    return base64.urlsafe_b64encode(f"{getattr(row, by).isoformat()} {row.pk}".encode()).decode()


def _after(rows: QuerySet[Row], cursor: str, by: str) -> QuerySet[Row]:
    try:
        time, key = base64.urlsafe_b64decode(cursor).decode().split(" ")
        moment = datetime.fromisoformat(time)
        return rows.filter(**{f"{by}__lte": moment}).filter(Q(**{f"{by}__lt": moment}) | Q(pk__lt=key))
    except (ValueError, ValidationError):
        raise ApiError(
            "invalid",
            "That cursor is not one of ours.",
            api_advice="Pass `next_cursor` as you got it.",
            page_advice="Open the list again from its first page.",
        ) from None
