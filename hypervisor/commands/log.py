"""A command's output on disk, read by offset. Beyond the size limit, the oldest output is deleted.

The log is a series of segment files, each named for the offset of its first byte. A segment holds records
that consist of a stream number, a length and the bytes.
"""

import os
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

SEGMENT_BYTES = 1024 * 1024
KEPT_SEGMENTS = 64
CHUNK_BYTES = 256 * 1024

_RECORD = struct.Struct(">BI")


class Chunk(NamedTuple):
    stream: int
    offset: int
    data: bytes


class OutputLog:
    def __init__(self, directory: Path, *, is_new: bool = False) -> None:
        self._directory = directory
        self._starts = [] if is_new else sorted(int(path.stem) for path in directory.glob("*.log"))
        self._file: int | None = None
        self._segment_bytes = 0
        self.end = 0
        # A reader that keeps up gets this, and need not read the file.
        self.newest: Chunk | None = None
        # The segments' size on disk, and a callback for each change in that size.
        self.size_bytes = sum(self.segment_path(start).stat().st_size for start in self._starts[:-1])
        self.on_resize: Callable[[int], None] = lambda change_bytes: None

        if self._starts:
            # A crash may have left half a record, which the next append overwrites.
            self.end = self._starts[-1]
            for _, data in _records(self.segment_path(self.end).read_bytes()):
                self.end += len(data)
                self._segment_bytes += _RECORD.size + len(data)
            self.size_bytes += self._segment_bytes

    @property
    def first_offset(self) -> int:
        return self._starts[0] if self._starts else self.end

    def append(self, stream: int, data: bytes) -> None:
        if not self._starts or self._segment_bytes >= SEGMENT_BYTES:
            self._begin_segment()
        if self._file is None:
            self._file = os.open(self.segment_path(self._starts[-1]), os.O_WRONLY | os.O_CREAT, 0o600)

        header = _RECORD.pack(stream, len(data))
        written = os.pwritev(self._file, [header, data], self._segment_bytes)
        while written < len(header) + len(data):
            written += os.pwrite(self._file, (header + data)[written:], self._segment_bytes + written)
        self._segment_bytes += written
        self.newest = Chunk(stream, self.end, data)
        self.end += len(data)
        self._resize(written)

    def drop_oldest(self, *, before: int) -> bool:
        """Deletes the first segment if it ends at or before the offset `before`, and returns whether it did."""
        if len(self._starts) == 1 and self._segment_bytes and self.end <= before:
            # An empty segment's name records how much output there was.
            self._begin_segment()
        if len(self._starts) < 2 or self._starts[1] > before:
            return False

        first = self.segment_path(self._starts[0])
        size_bytes = first.stat().st_size
        first.unlink()
        del self._starts[0]
        self._resize(-size_bytes)
        return True

    def close(self) -> None:
        self.newest = None
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def segment_start(self, offset: int) -> int:
        return self._starts[bisect_right(self._starts, offset) - 1]

    def segment_path(self, start: int) -> Path:
        return self._directory / f"{start}.log"

    def _begin_segment(self) -> None:
        self.close()
        self.segment_path(self.end).touch(0o600)
        self._starts.append(self.end)
        self._segment_bytes = 0
        while len(self._starts) > KEPT_SEGMENTS + 1:
            self.drop_oldest(before=self.end)

    def _resize(self, change_bytes: int) -> None:
        self.size_bytes += change_bytes
        self.on_resize(change_bytes)


class Cursor:
    """One reader's position in a log. A cursor keeps no file open, so a stalled reader costs nothing."""

    def __init__(self, log: OutputLog, offset: int) -> None:
        self._log = log
        self.offset = offset
        # The last record boundary that this reader passed: its segment, file position and output offset.
        self._segment, self._position, self._boundary = -1, 0, 0

    def read(self) -> Chunk | None:
        """Returns the next bytes of one stream. The chunk starts beyond the cursor if older output was deleted."""
        self.offset = max(self.offset, self._log.first_offset)
        if self.offset >= self._log.end:
            return None

        if (newest := self._log.newest) and newest.offset == self.offset:
            self.offset = self._log.end
            return newest
        if (segment := self._log.segment_start(self.offset)) != self._segment:
            self._segment, self._position, self._boundary = segment, 0, segment

        start, stream = self.offset, 0
        parts: list[bytes] = []
        with self._log.segment_path(segment).open("rb") as file:
            file.seek(self._position)
            while self.offset < self._log.end and (header := file.read(_RECORD.size)):
                number, length = _RECORD.unpack(header)
                if parts and (number != stream or self.offset - start + length > CHUNK_BYTES):
                    break

                if self._boundary + length > self.offset:
                    stream = number
                    parts.append(file.read(length)[self.offset - self._boundary :])
                    self.offset = self._boundary + length
                else:
                    file.seek(length, os.SEEK_CUR)
                self._position += _RECORD.size + length
                self._boundary += length

        return Chunk(stream, start, b"".join(parts))


def _records(content: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position + _RECORD.size <= len(content):
        stream, length = _RECORD.unpack_from(content, position)
        position += _RECORD.size + length
        if position > len(content) or not length:
            return
        yield stream, content[position - length : position]
