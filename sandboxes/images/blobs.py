"""The portal's store of layers. Each workspace has a folder of its own, so none can tell what another has."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO
from uuid import UUID

from django.conf import settings
from django.db import transaction

from common.advisory_locks import lock_until_commit
from common.errors import ApiError
from sandboxes.models import ImageJob

RESERVE_BYTES = 2 * 2**30
# Backups leave this folder out.
TEMPORARY = "temporary"


def max_image_bytes() -> int:
    return int(settings.MAX_IMAGE_GIB * 2**30)


def too_large(what: str) -> ApiError:
    return ApiError("too_large", f"{what} is over the limit of {settings.MAX_IMAGE_GIB:,} GiB for an image.")


def folder_for(*names: object) -> Path:
    (folder := Path(settings.MEDIA_ROOT, "images", *map(str, names))).mkdir(
        0o700, parents=True, exist_ok=True
    )
    return folder


def blob_path(workspace_id: UUID, digest: str) -> Path:
    return Path(settings.MEDIA_ROOT, "images/blobs", str(workspace_id), digest.removeprefix("sha256:"))


def workspaces_with_blobs() -> list[UUID]:
    return [UUID(path.name) for path in folder_for("blobs").iterdir() if any(path.iterdir())]


def jobs_with_files() -> list[UUID]:
    return [UUID(path.name) for path in folder_for(TEMPORARY, "jobs").iterdir()]


def require_room(size_bytes: int) -> None:
    if shutil.disk_usage(folder_for()).free - size_bytes < RESERVE_BYTES:
        raise ApiError(
            "no_capacity", "The portal has too little disk space for this image. Ask the operator."
        )


@contextlib.contextmanager
def blobs_locked(workspace_id: UUID) -> Iterator[None]:
    """Keeps the collector from deleting a blob between a job's finding it and pinning it."""
    with transaction.atomic():
        lock_until_commit(f"blobs {workspace_id}")
        yield


def delete_blobs_except(workspace_id: UUID, needed: set[str]) -> None:
    """Does nothing while a backup has locked the portal's files. The hourly sweep comes back for them."""
    paths = [
        path for path in folder_for("blobs", workspace_id).iterdir() if f"sha256:{path.name}" not in needed
    ]
    with contextlib.suppress(BlockingIOError), contextlib.ExitStack() as stack:
        stack.callback(os.close, files := os.open(settings.MEDIA_ROOT, os.O_RDONLY))
        fcntl.flock(files, fcntl.LOCK_SH | fcntl.LOCK_NB)
        for path in paths:
            path.unlink(missing_ok=True)


class Draft:
    """A file that may become a blob. It is hashed as it is written, and holds no more than an image may."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / uuid.uuid4().hex
        self.size = 0
        self._file: IO[bytes] = self.path.open("wb")
        self._hasher = hashlib.sha256()

    def write(self, data: bytes) -> int:
        if (self.size + len(data)) >> 26 != self.size >> 26:
            require_room(2**26)
        self.size += len(data)
        if self.size > max_image_bytes():
            raise too_large("A file")
        self._hasher.update(data)
        return self._file.write(data)

    def tell(self) -> int:
        return self.size

    def close(self) -> str:
        """Returns the digest."""
        self._file.close()
        return f"sha256:{self._hasher.hexdigest()}"


class JobBlobs:
    """The blobs that one job uses. They stay until it ends, and afterwards only if an image or the cache has them."""

    def __init__(self, job: ImageJob) -> None:
        self._job = job
        self.folder = folder_for(TEMPORARY, "jobs", job.id, job.attempts)

    def path(self, digest: str) -> Path:
        return blob_path(self._job.workspace_id, digest)

    def pin(self, digests: Iterable[str]) -> set[str]:
        """Returns those that the store lacks."""
        wanted = set(digests)
        with blobs_locked(self._job.workspace_id):
            if not wanted <= set(self._job.pinned):
                self._job.pinned = sorted(wanted.union(self._job.pinned))
                self._job.save(update_fields=["pinned"])
            return {digest for digest in wanted if not self.path(digest).exists()}

    def add(self, path: Path, digest: str) -> None:
        """Moves a file into the store. The caller has checked its digest."""
        if self.pin([digest]):
            folder = folder_for("blobs", self._job.workspace_id)
            _flush(path)
            path.replace(self.path(digest))
            _flush(folder)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
