"""The options for a new sandbox, and the parsers that creating and changing a sandbox share."""

from dataclasses import dataclass, field
from typing import Any

from common.errors import ApiError, quoted
from common.quantities import is_never, parse_gib, parse_seconds
from sandboxes.models import MAX_DISK_GIB, MIN_DISK_GIB, OnExpiry, OnIdle

# For a sandbox that is to pause when it is idle, and was not told after how long.
DEFAULT_IDLE_PAUSE_SECONDS = 900
MAX_IDLE_SECONDS = 30 * 86400


@dataclass(frozen=True)
class CreateRequest:
    """The options for a new sandbox, as the user typed them. None selects the default."""

    name: str | None = None
    size: str | None = None
    disk_gib: str | int | None = None
    ttl: str | float | None = None
    idle_stop: str | float | None = None
    env: dict[str, str] = field(default_factory=dict)
    only: list[str] = field(default_factory=list)
    start_on_connect: bool = False
    labels: dict[str, str] = field(default_factory=dict)
    network: str | None = None
    allow: list[str] = field(default_factory=list)
    mounts: dict[str, str] = field(default_factory=dict)
    wait_for_drives: str | float | None = None
    snapshot: str | None = None
    region: str | None = None
    isolation: str | None = None
    persistent: bool = False
    repo: str | None = None
    branch: str | None = None
    push: bool = True
    on_start: str | None = None
    on_expiry: str | None = None
    preset: str | None = None
    image: str | None = None
    devcontainer: bool = False
    devcontainer_file: str | None = None
    docker: bool = False
    on_idle: str | None = None
    secrets: list[str] = field(default_factory=list)

    def given(self) -> dict[str, Any]:
        """Returns the options that are not left at their defaults."""
        defaults = vars(CreateRequest())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}


def parse_disk(size_gib: str | int) -> int:
    return parse_gib(size_gib, least=MIN_DISK_GIB, most=MAX_DISK_GIB)


def parse_idle_stop(text: str | float | None) -> int | None:
    if not text or is_never(text):
        return None
    return round(parse_seconds(text, field="idle stop", least=1, most=MAX_IDLE_SECONDS))


def parse_on_expiry(text: str | None) -> OnExpiry:
    if (choice := (text or OnExpiry.DELETE).strip().lower()) not in OnExpiry.values:
        message = f"On expiry, the choices are {' and '.join(OnExpiry.values)}, and not {quoted(text)}."
        raise ApiError("invalid", message, field="on_expiry")
    return OnExpiry(choice)


def parse_on_idle(text: str | None) -> OnIdle:
    if (choice := (text or OnIdle.STOP).strip().lower()) not in OnIdle.values:
        message = f"When idle, the choices are {' and '.join(OnIdle.values)}, and not {quoted(text)}."
        raise ApiError("invalid", message, field="on_idle")
    return OnIdle(choice)
