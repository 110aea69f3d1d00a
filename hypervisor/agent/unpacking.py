"""Unpacks an uploaded tar archive into a folder, without running any of the user's programs."""

import contextlib
import errno
import itertools
import os
import stat
import tarfile
from collections.abc import Generator, Iterator
from typing import IO

from .accounts import Account
from .defaults import absolute
from .errors import RequestError
from .paths import Location, error_for, errors_naming, locate, open_entry
from .temporary_files import TemporaryFile, write_at
from .writing import CHUNK_BYTES, install, make_folder, owner_in, with_parents

# The generator yields after each small step, so that no single request takes long. It yields the temporary
# file that it has open, if any.
Unpacking = Generator[TemporaryFile | None, None, None]


def unpack(packed: int, root: str | None, user: Account | None) -> Unpacking:
    """Without a `root`, each member's name is a path as a user would give it."""
    try:
        with (
            open(packed, "rb", CHUNK_BYTES, closefd=False) as file,
            tarfile.open(fileobj=file, mode="r:") as archive,
        ):
            members = _members(archive, root, user)
            for parent, siblings in itertools.groupby(members, lambda pair: os.path.dirname(pair[0])):
                with errors_naming(parent), _folder_at(parent, user) as folder:
                    for path, member in siblings:
                        follow = not member.issym()
                        name = os.path.basename(path)
                        with errors_naming(path), locate(name, follow=follow, start=folder) as target:
                            yield from _unpack_member(archive, member, root or "/", target, user)
                        yield None
            # tarfile treats a damaged or missing header as the end of the archive, so check for the real end
            # marker.
            if os.pread(packed, tarfile.BLOCKSIZE, archive.offset) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("its end is missing")
    except tarfile.TarError as error:
        raise RequestError(f"The upload is not a whole, uncompressed tar archive: {error}.") from None


def _members(
    archive: tarfile.TarFile, root: str | None, user: Account | None
) -> Iterator[tuple[str, tarfile.TarInfo]]:
    while member := archive.next():
        # tarfile would otherwise keep every member in memory.
        archive.members.clear()  # type: ignore[attr-defined]
        yield (
            (_below(root, member.name) if root else absolute(member.name, user.name if user else "")),
            member,
        )


def _below(root: str, name: str) -> str:
    if name.startswith("/") or ".." in name.split("/"):
        raise RequestError(f"The archive has {name!r}, which is outside its folder.")
    return os.path.normpath(os.path.join(root, name))


@contextlib.contextmanager
def _folder_at(path: str, user: Account | None) -> Iterator[tuple[int, str]]:
    with contextlib.ExitStack() as stack:
        if (found := stack.enter_context(locate(path))).status is None:
            _ensure_folder(found, user, 0o755)
            found = stack.enter_context(locate(path))
        yield stack.enter_context(found.entered()), found.path


def _ensure_folder(target: Location, user: Account | None, mode: int) -> None:
    if target.status is None:
        with with_parents(target, user) as made:
            make_folder(made.folder, made.name, user, mode)
    elif not stat.S_ISDIR(target.status.st_mode):
        raise error_for(errno.ENOTDIR)


def _unpack_member(
    archive: tarfile.TarFile, member: tarfile.TarInfo, root: str, target: Location, user: Account | None
) -> Unpacking:
    if member.isdir():
        _ensure_folder(target, user, member.mode & 0o1777)
    elif target.missing:
        raise error_for(errno.ENOENT)
    elif member.issym() or member.isfifo():
        _make_special(member, target, user)
    elif member.islnk():
        with locate(_below(root, member.linkname)) as first, first.open() as content:
            if not _link(first, target):
                yield from _write_file(content, member, target, user)
    elif member.isreg() and (packed := archive.extractfile(member)):
        yield from _write_file(packed, member, target, user)
    else:
        raise OSError(errno.EINVAL, "A device cannot be uploaded")


def _link(first: Location, target: Location) -> bool:
    """Makes a hard link. Returns False if a copy is needed: the target is another file, or on another file system."""
    if target.status:
        if target.path == first.path or not os.path.samestat(first.existing(), target.status):
            return False
        # gVisor caches a size for each name of a file, so the old link would not show that the file has changed.
        os.unlink(target.name, dir_fd=target.folder)
    try:
        os.link(
            first.name, target.name, src_dir_fd=first.folder, dst_dir_fd=target.folder, follow_symlinks=False
        )
    except OSError:
        return False
    return True


def _make_special(member: tarfile.TarInfo, target: Location, user: Account | None) -> None:
    old = target.status
    if old:
        os.unlink(target.name, dir_fd=target.folder)
    if member.issym():
        os.symlink(member.linkname, target.name, dir_fd=target.folder)
    else:
        os.mkfifo(target.name, member.mode & 0o777, dir_fd=target.folder)
    owner = (old.st_uid, old.st_gid) if old else owner_in(target.folder, user)
    os.chown(target.name, *owner, dir_fd=target.folder, follow_symlinks=False)


def _write_file(
    content: IO[bytes], member: tarfile.TarInfo, target: Location, user: Account | None
) -> Unpacking:
    mode, times = member.mode & 0o777, (member.mtime, member.mtime)
    data = content.read(CHUNK_BYTES)
    if len(data) < CHUNK_BYTES and _write_directly(data, target, user, mode, times):
        return

    with contextlib.closing(TemporaryFile(target)) as temporary:
        while data:
            temporary.write(data, temporary.size)
            yield temporary
            data = content.read(CHUNK_BYTES)
        install(temporary, target, user, mode=0, default_mode=mode)
    os.utime(target.name, times, dir_fd=target.folder, follow_symlinks=False)


def _write_directly(
    data: bytes, target: Location, user: Account | None, mode: int, times: tuple[float, float]
) -> bool:
    """Writes a small file in place, because a temporary file for each would make a large folder many times slower.

    Returns False if the target is not a regular file, or is a running program.
    """
    old = target.status
    if old and not stat.S_ISREG(old.st_mode):
        return False
    try:
        descriptor = open_entry(
            target.folder, target.name, os.O_WRONLY | (0 if old else os.O_CREAT | os.O_EXCL)
        )
    except OSError as error:
        if error.errno == errno.ETXTBSY:
            return False
        raise

    try:
        # Reserve the space first, so that a full disk fails before the old content is touched.
        if old and len(data) > old.st_size:
            os.posix_fallocate(descriptor, 0, len(data))
        write_at(descriptor, data, 0)
        if old is None:
            os.fchown(descriptor, *owner_in(target.folder, user))
            os.fchmod(descriptor, mode)
        else:
            os.ftruncate(descriptor, len(data))
        os.utime(descriptor, times)
    except OSError:
        if old is None:
            os.unlink(target.name, dir_fd=target.folder)
        raise
    finally:
        os.close(descriptor)
    return True
