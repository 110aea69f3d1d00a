"""Copies files and folders between this machine and a sandbox, as `cp -r` would."""

import io
import itertools
import os
import posixpath
import tarfile
import tempfile
from collections.abc import Iterable
from typing import IO, Any

from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.local_files import replace_atomically, set_time, write_file
from sandglass.errors import GuestError, NotFound
from sandglass.schemas import FileInfo


def copy_in(
    sandbox: Sandbox, source: str, target: str, user: str | None = None, *, resume: bool = False
) -> str:
    """Returns the path of the copy, which is inside `target` if `target` is a folder."""
    name = os.path.basename(os.path.abspath(source))
    mode = os.stat(source).st_mode
    # With the dot, a file named `~` is not taken for the home folder.
    target = target or "."
    if not source.endswith(("/.", os.sep + ".")) and (
        target.endswith("/") or _is_folder(sandbox, target, user)
    ):
        target = posixpath.join(target, name)

    resume_key = os.path.abspath(source) if resume else None
    if not os.path.isdir(source):
        with open(source, "rb") as file:
            sandbox.upload(target, file, default_mode=mode & 0o777, user=user, resume_key=resume_key)
        return target

    with tempfile.TemporaryFile() as packed:
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.add(os.path.realpath(source), arcname=".", filter=_in_whole_seconds)
        packed.seek(0)
        sandbox.upload_archive(target, packed, user=user, resume_key=resume_key)
    return target


def _in_whole_seconds(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """A fractional time would add two blocks of tar header to each file."""
    member.mtime = int(member.mtime)
    return member


def copy_out(sandbox: Sandbox, source: str, target: str, user: str | None = None) -> str:
    described: list[FileInfo] = []
    rest = sandbox.download_chunks(source, user=user, on_found=described.append)
    chunks, found = itertools.chain([next(rest, b"")], rest), described[0]
    if os.path.isdir(target) and not source.endswith("/."):
        target = os.path.join(target, _local_name(sandbox, source, found.path, user))

    if found.kind == "folder":
        unpack(io.BufferedReader(_ChunkReader(chunks)), target)
    else:
        write_file(target, chunks, found.mode, found.raw["modified"])
    return target


def _local_name(sandbox: Sandbox, source: str, resolved: str, user: str | None) -> str:
    """Names the copy after the path that the user typed, since the sandbox's answer cannot be trusted.

    A home folder is named after its user.
    """
    if source.startswith(("~", ".")) or ".." in source:
        sandbox.refresh()
    workdir, user = sandbox.raw.get("workdir", "/"), user or sandbox.raw.get("user", "root").partition(":")[0]
    path = posixpath.normpath(posixpath.join(workdir, source))
    name = posixpath.basename(path)
    is_home = source.startswith("~") and path == posixpath.join(workdir, name) and resolved != path
    return (
        (name.removeprefix("~").strip(".") or posixpath.basename(user).strip(".") or "home")
        if is_home
        else name
    )


def unpack(stream: IO[bytes], target: str) -> None:
    """The archive comes from untrusted code. Nothing is written outside `target`, or through any link."""
    os.makedirs(target, exist_ok=True)
    root = os.path.realpath(target)
    folder_times = {}
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                _unpack_member(archive, member, path := _local_path_of(member, root))
                if member.isdir():
                    folder_times[path] = member.mtime
        stream.read(1)
    except tarfile.TarError as error:
        raise GuestError(f"The sandbox sent a damaged archive: {error}.") from None

    # Folders' times are set last, since writing into a folder changes its time.
    for path, modified in folder_times.items():
        set_time(path, modified)


def _local_path_of(member: tarfile.TarInfo, root: str) -> str:
    _, *names = member.name.split("/")
    path = os.path.join(root, *names)
    is_unsafe = any(
        name in ("", ".", "..") or os.sep in name or os.path.splitdrive(name)[0] for name in names
    )
    if (
        is_unsafe
        or (os.path.realpath(os.path.dirname(path)) != os.path.dirname(path))
        or not (names or member.isdir())
    ):
        raise GuestError(
            f"The sandbox sent {member.name!r}, which would be written outside the target. The copy stopped."
        )
    return path


def _unpack_member(archive: tarfile.TarFile, member: tarfile.TarInfo, path: str) -> None:
    if os.path.islink(path) or (member.issym() and os.path.isfile(path)):
        os.remove(path)

    if member.isdir():
        os.makedirs(path, mode=member.mode & 0o777 | 0o700, exist_ok=True)
    elif member.issym():
        os.symlink(member.linkname, path)
    elif member.isreg() and (content := archive.extractfile(member)):
        replace_atomically(path, iter(lambda: content.read(1024 * 1024), b""), member.mode, member.mtime)


def _is_folder(sandbox: Sandbox, path: str, user: str | None) -> bool:
    try:
        return sandbox.stat(path, user=user).kind == "folder"
    except NotFound:
        return False


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count
