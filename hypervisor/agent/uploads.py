"""Receives a file, or a folder's archive, which may arrive over several streams. All of this runs on worker threads."""

import contextlib
import hashlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from .accounts import Account, find_account
from .errors import RequestError
from .paths import Location, locate
from .temporary_files import TemporaryFile
from .unpacking import Unpacking, unpack
from .writing import CHUNK_BYTES, install, with_parents

MAX_UPLOADS = 256
# A stalled upload's temporary file is soon unlinked, because the sender may be gone. The upload itself can be
# continued for much longer.
STALLED_AFTER_SECONDS = 5
ABANDONED_AFTER_SECONDS = 600
UNPACKING_SECONDS = 10

Request = dict[str, Any]


class _Upload:
    def __init__(self, temporary: TemporaryFile) -> None:
        self.temporary = temporary
        self.lock = threading.Lock()
        self.used_at = time.monotonic()
        self.unpacking: Unpacking | None = None
        # The temporary file that currently has a name in the user's folders.
        self.visible: TemporaryFile | None = temporary


_uploads: dict[str, _Upload] = {}
_beginning = threading.Lock()


def write_chunks(request: Request) -> dict[str, Any]:
    with _beginning:
        if request["upload"] not in _uploads and not request["offset"]:
            if len(_uploads) >= MAX_UPLOADS:
                raise RequestError(
                    f"{MAX_UPLOADS} uploads are under way already. Try again when some have ended."
                )
            with locate(request["path"]) as target:
                _uploads[request["upload"]] = _Upload(TemporaryFile(target))

    with _using(request) as upload:
        if request["offset"] > upload.temporary.size:
            raise RequestError("A chunk of the upload is missing. Begin it again.")
        offset = request["offset"]
        for chunk in request["chunks"]:
            upload.temporary.write(chunk, offset)
            offset += len(chunk)
    return {}


def describe_upload(request: Request) -> dict[str, Any]:
    """Says what has arrived, so that a sender can check that it has the same content, and send only the rest."""
    if request["upload"] not in _uploads:
        raise RequestError("There is no such upload under way.", "not_found")
    with _using(request) as upload:
        digest, size = hashlib.sha256(), upload.temporary.size
        for offset in range(0, size, CHUNK_BYTES):
            digest.update(os.pread(upload.temporary.descriptor, CHUNK_BYTES, offset))
    return {"size": size, "sha256": digest.hexdigest()}


def duplicate_descriptor(request: Request) -> int:
    with _using(request) as upload:
        return os.dup(upload.temporary.descriptor)


def discard(request: Request) -> dict[str, Any]:
    if upload := _uploads.get(request["upload"]):
        with upload.lock:
            _discard(request["upload"])
    return {}


def finish_upload(request: Request) -> dict[str, Any]:
    """Puts the uploaded file in place. With `replaces`, the existing file must still have that SHA-256."""
    with _using(request) as upload, locate(request["path"]) as found:
        _check_complete(upload, request)
        if request["replaces"] and _digest(found) != request["replaces"]:
            message = f"{found.path!r} has changed since it was read, so it was not overwritten."
            raise RequestError(message, code="conflict")

        user, default_mode = user_of(request), request.get("default_mode", 0o644)
        with with_parents(found, user) as target:
            install(upload.temporary, target, user, mode=request["mode"], default_mode=default_mode)
            # The content is on the disk already. This puts its name there too.
            os.fsync(target.folder)
        _discard(request["upload"])
    return {}


def unpack_upload(request: Request) -> dict[str, Any]:
    """Unpacks the uploaded archive. While the answer has `has_more`, the caller repeats the request to continue."""
    deadline = time.monotonic() + UNPACKING_SECONDS
    with _using(request) as upload:
        if upload.unpacking is None:
            _check_complete(upload, request)
            upload.temporary.unlink()
            root = None if request.get("names_are_paths") else request["path"]
            upload.unpacking = unpack(upload.temporary.descriptor, root, user_of(request))
        for temporary in upload.unpacking:
            if time.monotonic() > deadline:
                upload.visible = temporary
                return {"has_more": True}
        _discard(request["upload"])
    os.sync()
    return {}


def any_in_progress() -> bool:
    return bool(_uploads)


def clean_up_idle(
    stalled_seconds: float = STALLED_AFTER_SECONDS, abandoned_seconds: float = ABANDONED_AFTER_SECONDS
) -> None:
    for key, upload in list(_uploads.items()):
        if upload.lock.acquire(blocking=False):
            try:
                idle_seconds = time.monotonic() - upload.used_at
                if upload.visible and idle_seconds >= stalled_seconds:
                    upload.visible.unlink()
                if idle_seconds >= abandoned_seconds and _uploads.get(key) is upload:
                    _discard(key)
            finally:
                upload.lock.release()


@contextlib.contextmanager
def _using(request: Request) -> Iterator[_Upload]:
    """Locks the request's upload for the block. Any exception in the block discards the upload."""
    upload = _uploads.get(key := request["upload"])
    with upload.lock if upload else contextlib.nullcontext():
        if upload is None or _uploads.get(key) is not upload:
            raise RequestError("The upload was interrupted. Begin it again.")
        try:
            yield upload
        except BaseException:
            _discard(key)
            raise
        upload.used_at = time.monotonic()


def _discard(key: str) -> None:
    if upload := _uploads.pop(key, None):
        with contextlib.closing(upload.temporary), contextlib.suppress(OSError, RequestError):
            if upload.unpacking:
                upload.unpacking.close()


def _check_complete(upload: _Upload, request: Request) -> None:
    if upload.temporary.size != request["size"]:
        raise RequestError("The upload is not whole. Begin it again.")


def user_of(request: Request) -> Account | None:
    return find_account(request["user"]) if request.get("user") else None


def _digest(found: Location) -> str | None:
    if found.status is None:
        return None
    with found.open() as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
