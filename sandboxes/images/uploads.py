"""Receives an archive in chunks: an image to import, or a build's context. The job that names it deletes it."""

import contextlib
import os
import time
from pathlib import Path
from uuid import UUID

from common.errors import ApiError
from sandboxes.images.blobs import TEMPORARY, folder_for, max_image_bytes, require_room, too_large
from sandboxes.images.job_requests import key_of
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

MAX_OPEN = 16
ABANDONED_SECONDS = 3600


def upload_path(actor: Actor, upload: UUID | str) -> Path:
    """Nobody else can name an actor's upload."""
    return folder_for(TEMPORARY, "uploads", actor.workspace.id) / key_of(
        actor.user.pk, actor.token_id, str(upload)
    )


def write_chunk(*, actor: Actor, upload: UUID, offset: int, data: bytes) -> int:
    """Returns the upload's size so far. A chunk can be sent again."""
    actor.require(Ability.MANAGE_SANDBOXES)
    if offset + len(data) > max_image_bytes():
        raise too_large("The archive")
    require_room(len(data))

    path = upload_path(actor, upload)
    size = path.stat().st_size if path.exists() else 0
    if offset > size:
        raise ApiError("conflict", f"The upload has {size:,} bytes, so a chunk cannot begin at {offset:,}.")
    if not path.exists() and _count_open(path.parent) >= MAX_OPEN:
        raise ApiError(
            "rate_limited", f"{MAX_OPEN} uploads are open in this workspace. An idle one ends in an hour."
        )
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(offset)
        file.write(data)
    return max(size, offset + len(data))


def discard_upload(*, actor: Actor, upload: UUID) -> None:
    actor.require(Ability.MANAGE_SANDBOXES)
    upload_path(actor, upload).unlink(missing_ok=True)


def hand_over(actor: Actor, upload: UUID | str, job_id: UUID) -> None:
    """Moves a finished upload to its job, after which no chunk can change it."""
    try:
        upload_path(actor, upload).rename(archive_of(job_id))
    except FileNotFoundError:
        raise ApiError(
            "not_found", "That upload has not begun, or has ended. Send it again.", field="upload"
        ) from None


def archive_of(job_id: UUID) -> Path:
    return folder_for(TEMPORARY, "jobs", job_id) / "archive"


def forget_abandoned() -> None:
    for folder in folder_for(TEMPORARY, "uploads").iterdir():
        _count_open(folder)


def _count_open(folder: Path) -> int:
    """Also deletes the uploads that were abandoned."""
    count = 0
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                path.unlink()
            else:
                count += 1
    return count
