"""The tables that many subjects share. A subject's own tables are in its `models.py`."""

from sandboxes.models.hosts import DEFAULT_REGION, LOCAL_HOST, SILENT_AFTER, Host, Isolation, JoinToken, Size
from sandboxes.models.parts import (
    DEFAULT_DISK_GIB,
    MAX_DISK_GIB,
    MIN_DISK_GIB,
    Checkout,
    Disk,
    DriveWait,
    Sharing,
)
from sandboxes.models.sandboxes import (
    GONE,
    GONE_OR_GOING,
    IN_TRANSITION,
    Run,
    Sandbox,
    State,
    WorkspacePolicy,
)
from sandboxes.models.storage import Snapshot, Stored

__all__ = [
    "DEFAULT_DISK_GIB",
    "DEFAULT_REGION",
    "GONE",
    "GONE_OR_GOING",
    "IN_TRANSITION",
    "LOCAL_HOST",
    "MAX_DISK_GIB",
    "MIN_DISK_GIB",
    "SILENT_AFTER",
    "Checkout",
    "Disk",
    "DriveWait",
    "Host",
    "Isolation",
    "JoinToken",
    "Run",
    "Sandbox",
    "Sharing",
    "Size",
    "Snapshot",
    "State",
    "Stored",
    "WorkspacePolicy",
]
