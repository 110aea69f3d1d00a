"""Reads a file, or a folder as a tar archive, one chunk per request, without running any of the user's programs."""

import asyncio
import contextlib
import io
import os
import stat
import tarfile
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

from .errors import RequestError
from .paths import KernelFileError, Location, absolute, errors_naming, locate

# A reply holds up to two chunks of this size.
CHUNK_BYTES = 500 * 1024
MAX_OPEN = 32
MAX_DEPTH = 250
ABANDONED_AFTER_SECONDS = 600

_NOT_FILES = {"/dev", "/proc", "/run", "/sys"}


class Downloads:
    def __init__(self) -> None:
        self._open: dict[str, tuple[Iterator[bytes], float]] = {}

    async def begin(self, request: dict[str, Any]) -> dict[str, Any]:
        chunks, is_folder = await asyncio.to_thread(_begin, request["path"], request.get("user", ""))
        self._evict_idle()
        self._open[request["download"]] = (chunks, time.monotonic())
        return {"is_folder": is_folder}

    async def read(self, request: dict[str, Any]) -> bytes:
        """Returns the next chunk, or empty bytes at the end of the download."""
        key = request["download"]
        if key not in self._open:
            raise RequestError("The download was interrupted. Begin it again.")

        # The download is unregistered during the read, so a retry after a failure gets an error, not a false end.
        chunks, _ = self._open.pop(key)
        if data := await asyncio.to_thread(_gather, chunks):
            self._open[key] = (chunks, time.monotonic())
        return data

    def _evict_idle(self) -> None:
        """Closes abandoned downloads and, at the limit, those that have been idle longest."""
        for key, (_, read_at) in list(self._open.items()):
            if len(self._open) >= MAX_OPEN or time.monotonic() - read_at > ABANDONED_AFTER_SECONDS:
                del self._open[key]


def _gather(chunks: Iterator[bytes]) -> bytes:
    data = bytearray()
    while len(data) < CHUNK_BYTES and (chunk := next(chunks, None)) is not None:
        data += chunk
    return bytes(data)


def _begin(wanted: str, user: str) -> tuple[Iterator[bytes], bool]:
    with errors_naming(path := absolute(wanted, user)), locate(path) as found:
        if not stat.S_ISDIR(found.existing().st_mode):
            return _content(found.open()), False
        with found.entered():
            return _archive(path), True


def _content(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def _archive(root: str) -> Iterator[bytes]:
    with errors_naming(root), locate(root) as found:
        yield from _pack(found, os.path.basename(root) or ".")
    yield bytes(2 * tarfile.BLOCKSIZE)


def _pack(found: Location, name: str) -> Iterator[bytes]:
    """Yields the archive's bytes for one entry and its children. Devices, pipes and sockets are left out."""
    status = found.existing()
    if stat.S_ISREG(status.st_mode):
        with found.open() as file:
            yield from _pack_file(file, name)
    elif stat.S_ISLNK(status.st_mode):
        yield _header(name, status, tarfile.SYMTYPE, link=os.readlink(found.name, dir_fd=found.folder))
    elif stat.S_ISDIR(status.st_mode):
        with found.entered() as folder:
            children = sorted(os.listdir(folder))
            yield _header(name, status, tarfile.DIRTYPE)
            yield from _pack_children(folder, found.path, children, name)


def _pack_children(folder: int, path: str, children: list[str], name: str) -> Iterator[bytes]:
    if children and name.count("/") >= MAX_DEPTH:
        raise RequestError(f"A folder that is more than {MAX_DEPTH} levels deep cannot be downloaded.")
    for child in children:
        if (child_path := os.path.join(path, child)) in _NOT_FILES:
            continue
        # A child may have been deleted since its folder was listed.
        with errors_naming(child_path), contextlib.suppress(FileNotFoundError, KernelFileError):
            status = os.stat(child, dir_fd=folder, follow_symlinks=False)
            yield from _pack(Location(folder, path, child, status), f"{name}/{child}")


def _pack_file(file: BinaryIO, name: str) -> Iterator[bytes]:
    """Yields one file's header and content.

    The header states the size in advance. A small file is read before its header is written, so a change to
    the file during the download does no harm.
    """
    status = os.fstat(file.fileno())
    if (size := status.st_size) <= CHUNK_BYTES:
        size, file = len(data := file.read(size)), io.BytesIO(data)

    yield _header(name, status, tarfile.REGTYPE, size=size)
    rest = size
    while rest:
        if not (data := file.read(min(rest, CHUNK_BYTES))):
            raise RequestError(f"{name!r} shrank while it was read. Begin the download again.", "conflict")
        rest -= len(data)
        yield data
    yield bytes(-size % tarfile.BLOCKSIZE)


def _header(name: str, status: os.stat_result, kind: bytes, *, size: int = 0, link: str = "") -> bytes:
    member = tarfile.TarInfo(name)
    member.mode, member.mtime = stat.S_IMODE(status.st_mode), int(status.st_mtime)
    member.uid, member.gid = status.st_uid, status.st_gid
    member.type, member.size, member.linkname = kind, size, link
    return member.tobuf(tarfile.PAX_FORMAT)
