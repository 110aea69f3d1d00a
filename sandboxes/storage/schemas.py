"""What the API shows of both a drive and a snapshot."""

from datetime import datetime
from typing import Any
from uuid import UUID

from pydantic import BaseModel, Field

from billing.money import to_text
from common.amounts import DecimalText
from sandboxes.models import Stored


class StoredSchema(BaseModel):
    id: UUID
    name: str
    region: str
    used_bytes: int
    creator: str
    created_at: datetime
    last_used_at: datetime | None
    cost: DecimalText = Field(description="The total charged so far. Storage is charged each hour.")


def stored_fields(stored: Stored, cost: int) -> dict[str, Any]:
    fields = {
        name: getattr(stored, name) for name in ("id", "name", "used_bytes", "created_at", "last_used_at")
    }
    return fields | {"creator": stored.creator_email, "cost": to_text(cost)}
