"""The files that a build reads: a context, or a repository, or a dev container's Feature."""

import fnmatch
import hashlib
import posixpath
import tarfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, Self

from common.errors import quoted
from hypervisor.protocol.archives import Archive, ArchiveError
from hypervisor.protocol.messages import Layer
from sandboxes.images.blobs import Draft, max_image_bytes
from sandboxes.images.documents import image_error
from sandboxes.images.work import Work

MAX_FILES = 500_000
MAX_TEXT_BYTES = 1024 * 1024
MAX_LINKS = 40
# The files lie in this folder of their image, because a host adds mount points to an image's root.
CONTEXT_FOLDER = "context"


class Entry(NamedTuple):
    type: bytes
    mode: int
    mtime: int
    # A file's digest, or a link's target.
    identity: str = ""
    # Where a file's content is in the spool.
    offset: int = 0
    size: int = 0


class FileTree:
    """An archive's files, by their paths. Their contents are all in one spool file, so no path is ever opened here."""

    def __init__(
        self, work: Work, entries: dict[str, Entry] | None = None, spool: Path = Path("/dev/null")
    ) -> None:
        self._work, self._spool = work, spool
        self.entries = entries or {}
        self._layers: list[Layer] | None = None

    @classmethod
    def read(cls, work: Work, path: Path, what: str) -> Self:
        """`what` names the archive in an error."""
        spool, entries = Draft(work.blobs.folder), dict[str, Entry]()
        try:
            with path.open("rb") as file:
                for member in (archive := Archive(file, most_bytes=max_image_bytes(), most_files=MAX_FILES)):
                    if (name := _inside(member.name)) and (entry := _save(archive, member, spool, entries)):
                        entries[name] = entry
        except ArchiveError as error:
            raise image_error(f"{what} {error}.") from None
        finally:
            spool.close()
        return cls(work, entries, spool.path)

    def below(self, folder: str) -> "FileTree":
        if not (prefix := self._follow(folder)):
            return self
        inside = {
            path[len(prefix) + 1 :]: each
            for path, each in self.entries.items()
            if path.startswith(f"{prefix}/")
        }
        if not inside and prefix not in self.entries:
            raise image_error(f"There is no folder {quoted(folder)}.")
        return FileTree(self._work, inside, self._spool)

    def without(self, is_ignored: Callable[[str], bool]) -> "FileTree":
        return FileTree(
            self._work,
            {path: each for path, each in self.entries.items() if not is_ignored(path)},
            self._spool,
        )

    def text(self, path: str) -> str | None:
        if not (entry := self.entries.get(self._follow(path))) or entry.type != tarfile.REGTYPE:
            return None
        if entry.size > MAX_TEXT_BYTES:
            raise image_error(f"{path} is over {MAX_TEXT_BYTES // 2**20} MiB.")
        with self._spool.open("rb") as spool:
            spool.seek(entry.offset)
            try:
                return spool.read(entry.size).decode("utf-8-sig")
            except UnicodeDecodeError:
                raise image_error(f"{path} is not UTF-8 text. Save it as UTF-8.") from None

    def fingerprint(self, patterns: Iterable[str]) -> str:
        """Changes whenever the files that the patterns copy change, but not with their times."""
        wanted = [
            posixpath.normpath(f"/{pattern}").replace("[^", "[!").strip("/").split("/")
            for pattern in patterns
        ]
        chosen = {}
        for path, entry in self.entries.items():
            names = path.split("/")
            for parts in wanted:
                if parts == [""] or all(map(fnmatch.fnmatchcase, names, parts)):
                    chosen[path] = entry
                    # The step follows this link, to files that the pattern does not show.
                    if entry.type == tarfile.SYMTYPE and parts != [""] and len(names) <= len(parts):
                        return self.fingerprint(["."])
        facts = sorted((path, entry.type, entry.mode, entry.identity) for path, entry in chosen.items())
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def layers(self) -> list[Layer]:
        """Stores the files as an image of one layer, which is how a build's sandbox gets to see them."""
        if self._layers is None:
            draft = Draft(self._work.blobs.folder)
            with self._spool.open("rb") as spool, tarfile.open(fileobj=draft, mode="w") as archive:  # type: ignore[call-overload]
                for path, entry in sorted(self.entries.items()):
                    spool.seek(entry.offset)
                    archive.addfile(_member(f"{CONTEXT_FOLDER}/{path}", entry), spool)
                    archive.members.clear()
                archive.addfile(_member(CONTEXT_FOLDER, Entry(tarfile.DIRTYPE, 0o755, 0)))
            self._work.blobs.add(draft.path, digest := draft.close())
            self._layers = [Layer(digest=digest, diff_id=digest, size=draft.size)]
        return self._layers

    def _follow(self, path: str) -> str:
        path = posixpath.normpath(f"/{path}").strip("/")
        for _ in range(MAX_LINKS):
            if not (entry := self.entries.get(path)) or entry.type != tarfile.SYMTYPE:
                break
            path = posixpath.normpath(posixpath.join("/", posixpath.dirname(path), entry.identity)).strip("/")
        return path


def _inside(name: str) -> str:
    path = posixpath.normpath(name.lstrip("/") or ".")
    if path.partition("/")[0] == ".." or len(path) > 4000:
        raise ArchiveError(f"has {quoted(name)}, which is outside its folder")
    return "" if path == "." else path


def _save(archive: Archive, member: tarfile.TarInfo, spool: Draft, entries: dict[str, Entry]) -> Entry | None:
    facts = (member.mode & 0o7777, min(max(int(member.mtime), 0), 2**33))
    if member.islnk():
        return entries.get(_inside(member.linkname))
    if member.issym() or member.isdir():
        return Entry(member.type, *facts, member.linkname[:4096] if member.issym() else "")
    if not member.isreg():
        return None

    offset, hasher = spool.size, hashlib.sha256()
    for chunk in archive.content_of(member):
        spool.write(chunk)
        hasher.update(chunk)
    return Entry(tarfile.REGTYPE, *facts, hasher.hexdigest(), offset, spool.size - offset)


def _member(path: str, entry: Entry) -> tarfile.TarInfo:
    member = tarfile.TarInfo(path)
    member.type, member.mode, member.mtime, member.size = entry.type, entry.mode, entry.mtime, entry.size
    member.linkname = entry.identity if member.issym() else ""
    return member
