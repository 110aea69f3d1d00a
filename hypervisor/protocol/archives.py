"""Reads a tar archive from a stranger: once, from start to end, in bounded memory, and up to a limit."""

import bz2
import gzip
import hashlib
import io
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import zstandard

CHUNK_BYTES = 1024 * 1024
MAX_HEADER_BYTES = 1024 * 1024

# Media types are often wrong about the compression, and `docker save` gives none.
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\x28\xb5\x2f\xfd": lambda file: zstandard.ZstdDecompressor().stream_reader(
        file, read_across_frames=True
    ),
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zstandard.ZstdError)
# The types of pax's and GNU's extended headers.
_EXTENSIONS = (b"x", b"X", b"g", b"K", b"L")


class ArchiveError(Exception):
    """The message is the rest of a sentence about the archive, such as "is damaged"."""


class TooLarge(ArchiveError):
    def __init__(self, most_bytes: int) -> None:
        super().__init__(f"unpacks to more than {most_bytes / 2**30:,.1f} GiB")


class Archive:
    def __init__(self, file: io.BufferedReader, *, most_bytes: int, most_files: int) -> None:
        beginning = file.peek(8)
        opener = next((each for magic, each in _DECOMPRESSORS.items() if beginning.startswith(magic)), None)
        self._plain = _Forward(opener(file) if opener else file, most_bytes)
        self._most_bytes, self._most_files = most_bytes, most_files
        # The archive's size so far, in which a sparse file counts with its holes.
        self.size_bytes = self.files = 0

    @property
    def digest(self) -> str:
        """The digest of the uncompressed archive, once every member has been read."""
        return f"sha256:{self._plain.digest.hexdigest()}"

    def __iter__(self) -> Iterator[tarfile.TarInfo]:
        try:
            yield from self._members()
        except (*_DAMAGE, ValueError, RecursionError, OverflowError) as error:
            raise ArchiveError(f"is not a whole tar archive ({error})") from None

    def content_of(self, member: tarfile.TarInfo) -> Iterator[bytes]:
        """Yields the chunks of the member that the iteration is at."""
        try:
            content = self._tar.extractfile(member)
            while content and (chunk := content.read(CHUNK_BYTES if member.size > 8192 else -1)):
                yield chunk
        except _DAMAGE as error:
            raise ArchiveError(f"is not a whole tar archive ({error})") from None

    def _members(self) -> Iterator[tarfile.TarInfo]:
        try:
            self._tar = tarfile.TarFile(fileobj=self._plain, tarinfo=_Header, encoding="utf-8")  # type: ignore[arg-type]
        except tarfile.ReadError:
            if self._plain.tell():
                raise
            return

        while member := self._tar.next():
            self._tar.members.clear()  # type: ignore[attr-defined]
            self.size_bytes, self.files = self.size_bytes + member.size, self.files + 1
            if self.size_bytes > self._most_bytes:
                raise TooLarge(self._most_bytes)
            if self.files > self._most_files:
                raise ArchiveError(f"has more than {self._most_files:,} files")
            yield member

        # tarfile takes a damaged header for the end of the archive.
        rest = self._plain.last_read
        while rest:
            if rest.strip(b"\0"):
                raise tarfile.ReadError("a header is damaged")
            rest = self._plain.read(CHUNK_BYTES)


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile reads an extended header into memory, however large it claims to be."""
        if self.size < 0 or (self.type in _EXTENSIONS and self.size > MAX_HEADER_BYTES):
            raise tarfile.ReadError("a header is too large")
        return super()._proc_member(archive)  # type: ignore[misc]


class _Forward:
    """A file that can only be read onwards, and that hashes whatever passes."""

    def __init__(self, source: IO[bytes], most_bytes: int) -> None:
        self._source = io.BufferedReader(source, CHUNK_BYTES)  # type: ignore[type-var]
        self._most_bytes, self._position = most_bytes, 0
        self.digest = hashlib.sha256()
        self.last_read = b""

    def read(self, count: int) -> bytes:
        self.last_read = data = self._source.read(count)
        self._position += len(data)
        if self._position > self._most_bytes:
            raise TooLarge(self._most_bytes)
        self.digest.update(data)
        return data

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.ReadError("a header points backwards")
        while self._position < position and self.read(min(position - self._position, CHUNK_BYTES)):
            pass
