"""A command as the API shows it."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import BaseModel

from sandboxes.commands.models import Command


class CommandSchema(BaseModel):
    id: UUID
    sandbox_id: UUID
    command: str
    creator: str
    state: Literal["queued", "running", "exited", "timed_out", "killed", "interrupted"]
    exit_code: int | None
    created_at: datetime
    ended_at: datetime | None
    output_bytes: int | None

    @classmethod
    def of(cls, command: Command) -> "CommandSchema":
        names = ("id", "sandbox_id", "state", "exit_code", "created_at", "ended_at", "output_bytes")
        return cls(
            command=command.line, creator=command.creator_email, **{n: getattr(command, n) for n in names}
        )
