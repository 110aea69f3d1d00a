"""The sandbox, drive or snapshot that a cost belongs to, as usage reports show it."""

from typing import Any, NamedTuple
from uuid import UUID


class Subject(NamedTuple):
    id: UUID
    name: str
    creator_email: str
    labels: dict[str, str]
    kind: str = "sandbox"

    @property
    def columns(self) -> dict[str, Any]:
        return {
            "subject_id": self.id,
            "subject_name": self.name,
            "creator_email": self.creator_email,
            "labels": self.labels,
        }
