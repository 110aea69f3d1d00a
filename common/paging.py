"""Pages through a list, by default newest first, with a cursor that stays valid when rows are added."""

import base64
from dataclasses import dataclass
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
    rows: QuerySet[Row],
    cursor: str | None,
    limit: int = DEFAULT_LIMIT,
    *,
    by: str = "created_at",
    descending: bool = True,
) -> Page[Row]:
    """`by` is the field or the annotation that the rows are ordered by. It is never null."""
    if cursor:
        rows = _after(rows, cursor, by, "lt" if descending else "gt")

    sign = "-" if descending else ""
    found = list(rows.order_by(f"{sign}{by}", f"{sign}pk")[: limit + 1])
    return Page(found[:limit], _cursor_of(found[limit - 1], by) if len(found) > limit else None)


def _cursor_of(row: Any, by: str) -> str:
    return base64.urlsafe_b64encode(f"{getattr(row, by)} {row.pk}".encode()).decode()


def _after(rows: QuerySet[Row], cursor: str, by: str, beyond: str) -> QuerySet[Row]:
    try:
        value, key = base64.urlsafe_b64decode(cursor).decode().replace("\0", "").rsplit(" ", 1)
        is_next = Q((f"{by}__{beyond}", value)) | Q((f"pk__{beyond}", key))
        return rows.filter(is_next, (Q((f"{by}__{beyond}e", value))))
    except (ValueError, ValidationError):
        raise ApiError(
            "invalid",
            "That cursor is not one of ours.",
            api_advice="Pass `next_cursor` as you got it.",
            page_advice="Open the list again from its first page.",
        ) from None
