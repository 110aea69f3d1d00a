"""Hosts, sizes, sandboxes, their runs and commands, drives, snapshots, repositories and tasks."""

from sandboxes.commands.models import UNFINISHED, Command
from sandboxes.git.models import Comment, Repository
from sandboxes.models.hosts import DEFAULT_REGION, LOCAL_HOST, SILENT_AFTER, Host, Isolation, JoinToken, Size
from sandboxes.models.sandboxes import (
    DEFAULT_DISK_GIB,
    GONE,
    GONE_OR_GOING,
    IN_TRANSITION,
    MAX_DISK_GIB,
    MIN_DISK_GIB,
    Rules,
    Run,
    Sandbox,
    State,
)
from sandboxes.models.storage import Attachment, Drive, Mount, Snapshot, Stored
from sandboxes.tasks.models import Task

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
    "UNFINISHED",
    "Attachment",
    "Command",
    "Comment",
    "Drive",
    "Host",
    "Isolation",
    "JoinToken",
    "Mount",
    "Repository",
    "Rules",
    "Run",
    "Sandbox",
    "Size",
    "Snapshot",
    "State",
    "Stored",
    "Task",
]
