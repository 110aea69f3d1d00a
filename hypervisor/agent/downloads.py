"""Reads a file, or a folder as a tar archive, one piece for each request. It runs none of the user's programs."""

import asyncio
import os
import stat
import tarfile
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

from .errors import Refused
from .files import absolute

# A reply holds up to two of these.
PIECE_BYTES = 500 * 1024
MAX_OPEN = 32
ABANDONED_AFTER_SECONDS = 600

_NOT_FILES = {"/dev", "/proc", "/run", "/sys"}


class Downloads:
    def __init__(self) -> None:
        self._open: dict[str, tuple[Iterator[bytes], float]] = {}

    async def begin(self, request: dict[str, Any]) -> dict[str, Any]:
        path = absolute(request["path"])
        try:
            status = os.stat(path)
        except (OSError, ValueError) as error:
            raise Refused(
                f"{path!r} cannot be read: {getattr(error, 'strerror', error)}.", "not_found"
            ) from None
        is_folder = stat.S_ISDIR(status.st_mode)
        if not is_folder and not stat.S_ISREG(status.st_mode):
            raise Refused(f"{path!r} is neither a file nor a folder.")

        self._make_room()
        self._open[request["download"]] = (
            _archive(path) if is_folder else _content(_opened(path)),
            time.monotonic(),
        )
        return {"is_folder": is_folder}

    async def read(self, request: dict[str, Any]) -> bytes:
        """Nothing means the end."""
        key = request["download"]
        if key not in self._open:
            raise Refused("The download was interrupted. Begin it again.")

        # Taken out meanwhile, so that one which fails can never seem to have ended.
        pieces, _ = self._open.pop(key)
        if data := await asyncio.to_thread(_gather, pieces):
            self._open[key] = (pieces, time.monotonic())
        return data

    def _make_room(self) -> None:
        """The one that has waited longest for its reader goes first."""
        for key, (_, read_at) in list(self._open.items()):
            if len(self._open) >= MAX_OPEN or time.monotonic() - read_at > ABANDONED_AFTER_SECONDS:
                del self._open[key]


def _gather(pieces: Iterator[bytes]) -> bytes:
    data = bytearray()
    while len(data) < PIECE_BYTES and (piece := next(pieces, None)) is not None:
        data += piece
    return bytes(data)


def _opened(path: str) -> BinaryIO:
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)


def _content(file: BinaryIO, size: int | None = None) -> Iterator[bytes]:
    """With a size, exactly that much, however the file changes meanwhile."""
    with file:
        if size is None:
            yield from iter(lambda: file.read(PIECE_BYTES), b"")
        while size:
            wanted = min(size, PIECE_BYTES)
            data = file.read(wanted) or bytes(wanted)
            size -= len(data)
            yield data


def _archive(root: str) -> Iterator[bytes]:
    waiting = [(root, os.path.basename(root) or ".")]
    while waiting:
        path, name = waiting.pop()
        try:
            member = _member(path, name, os.stat(path) if path == root else os.lstat(path))
            children = sorted(os.listdir(path), reverse=True) if member and member.isdir() else []
            file = _opened(path) if member and member.size else None
        except FileNotFoundError:
            # It has been deleted since its folder was listed.
            continue
        if member is None:
            continue

        yield member.tobuf(tarfile.PAX_FORMAT)
        if file:
            yield from _content(file, member.size)
            yield bytes(-member.size % tarfile.BLOCKSIZE)
        below = ((os.path.join(path, child), f"{name}/{child}") for child in children)
        waiting += [pair for pair in below if pair[0] not in _NOT_FILES]
    yield bytes(2 * tarfile.BLOCKSIZE)


def _member(path: str, name: str, status: os.stat_result) -> tarfile.TarInfo | None:
    member = tarfile.TarInfo(name)
    member.mode, member.mtime = stat.S_IMODE(status.st_mode), int(status.st_mtime)
    member.uid, member.gid = status.st_uid, status.st_gid
    if stat.S_ISREG(status.st_mode):
        member.size = status.st_size
    elif stat.S_ISDIR(status.st_mode):
        member.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
    else:
        return None
    return member
