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


def page_of(rows: QuerySet[Row], cursor: str | None, limit: int = DEFAULT_LIMIT) -> Page[Row]:
    """The rows' model needs a `created_at` field."""
    if cursor:
        rows = _after(rows, cursor)

    found = list(rows.order_by("-created_at", "-pk")[: limit + 1])
    return Page(found[:limit], _cursor_of(found[limit - 1]) if len(found) > limit else None)


def _cursor_of(row: Any) -> str:
    return base64.urlsafe_b64encode(f"{row.created_at.isoformat()} {row.pk}".encode()).decode()


def _after(rows: QuerySet[Row], cursor: str) -> QuerySet[Row]:
    try:
        time, key = base64.urlsafe_b64decode(cursor).decode().split(" ")
        created_at = datetime.fromisoformat(time)
        return rows.filter(created_at__lte=created_at).filter(Q(created_at__lt=created_at) | Q(pk__lt=key))
    except (ValueError, ValidationError):
        raise ApiError(
            "invalid",
            "That cursor is not one of ours.",
            api_advice="Pass `next_cursor` as you got it.",
            page_advice="Open the list again from its first page.",
        ) from None
