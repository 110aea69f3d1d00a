"""Reads a file, a range of it, or a tar archive of several files, without running any of the user's programs."""

import contextlib
import io
import os
import stat
import tarfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from .defaults import absolute
from .errors import RequestError
from .frames import MAX_CHUNK
from .listings import MAX_DEPTH, facts_of
from .paths import KernelFileError, Location, errors_naming, locate

_NOT_FILES = {"/dev", "/proc", "/run", "/sys"}


def begin(request: dict[str, Any]) -> tuple[dict[str, Any], Iterator[bytes]]:
    """Returns facts about the content, and the content in chunks."""
    if "paths" in request:
        return {}, _archive_of_files([absolute(path, request["user"]) for path in request["paths"]])

    with errors_naming(path := absolute(request["path"], request["user"])), locate(path) as found:
        if not stat.S_ISDIR(found.existing().st_mode):
            return _begin_file(found.open(), path, request)
        if request["start"] or request["length"] is not None:
            raise RequestError(f"{path!r} is a folder, which can only be downloaded whole.", "conflict")
        with found.entered():
            return {"path": path, "is_folder": True, **facts_of(found.existing())}, _archive(path)


def _begin_file(file: BinaryIO, path: str, request: dict[str, Any]) -> tuple[dict[str, Any], Iterator[bytes]]:
    """A negative `start` counts from the end. What is appended to the file meanwhile is left out."""
    status = os.fstat(file.fileno())
    version, size = f"{status.st_size:x}-{status.st_mtime_ns:x}-{status.st_ctime_ns:x}", status.st_size
    if request["version"] not in ("", version):
        file.close()
        raise RequestError(f"{path!r} has changed since it was read. Download it whole.", "conflict")

    start, length = request["start"], request["length"]
    start = min(start, size) if start >= 0 else max(size + start, 0)
    length = size - start if length is None else min(length, size - start)
    if start:
        file.seek(start)
    facts = {"path": path, "is_folder": False, "version": version, "start": start, "length": length}
    return facts | facts_of(status), _content(file, path, length)


def _content(file: BinaryIO, path: str, length: int) -> Iterator[bytes]:
    with file, errors_naming(path):
        yield from _exactly(file, path, length)


def _exactly(file: BinaryIO, name: str, length: int) -> Iterator[bytes]:
    while length:
        if not (data := file.read(min(length, MAX_CHUNK))):
            raise RequestError(f"{name!r} shrank while it was read. Begin the download again.", "conflict")
        length -= len(data)
        yield data


def _archive_of_files(paths: list[str]) -> Iterator[bytes]:
    for number, path in enumerate(paths):
        with errors_naming(path), locate(path) as found, found.open() as file:
            yield from _pack_file(file, str(number))
    yield bytes(2 * tarfile.BLOCKSIZE)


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
    if (size := status.st_size) <= 2 * MAX_CHUNK:
        size, file = len(data := file.read(size)), io.BytesIO(data)

    yield _header(name, status, tarfile.REGTYPE, size=size)
    yield from _exactly(file, name, size)
    yield bytes(-size % tarfile.BLOCKSIZE)


def _header(name: str, status: os.stat_result, kind: bytes, *, size: int = 0, link: str = "") -> bytes:
    member = tarfile.TarInfo(name)
    member.mode, member.mtime = stat.S_IMODE(status.st_mode), int(status.st_mtime)
    member.uid, member.gid = status.st_uid, status.st_gid
    member.type, member.size, member.linkname = kind, size, link
    return member.tobuf(tarfile.PAX_FORMAT)
