"""The streams that carry a file's content. The disk may be slow, so all work on it is done in threads."""

import asyncio
import os
from collections.abc import Iterator
from typing import Any

from . import downloads, files, uploads
from .errors import RequestError
from .frames import Kind
from .paths import errors_naming
from .stream import Request, Source, Stream

# An upload is flushed in the background at this interval, so that little is left to flush at its end.
FLUSH_BYTES = 32 * 2**20
READ_BYTES = 2 * 2**20

_INTERRUPTED = "The transfer was interrupted. Begin it again."


class _Transfer(Source):
    def __init__(self, stream: Stream, request: Request) -> None:
        self._stream, self._request = stream, request
        self._is_hung_up = False
        self._changed = asyncio.Event()
        stream.run(self._run())

    def hang_up(self) -> None:
        self._is_hung_up = True
        self._changed.set()

    async def _run(self) -> dict[str, Any]:
        raise NotImplementedError

    async def _wait(self) -> None:
        if not self._is_hung_up:
            self._changed.clear()
            await self._changed.wait()
        if self._is_hung_up:
            raise RequestError(_INTERRUPTED, "conflict")


class Download(_Transfer):
    async def _run(self) -> dict[str, Any]:
        output = self._stream.output
        output.on_change = self._changed.set
        facts, content, chunks = await asyncio.to_thread(self._begin)
        self._stream.begin(**facts)
        while True:
            for chunk in chunks:
                output.add(Kind.STDOUT, chunk)
            if sum(map(len, chunks)) < READ_BYTES:
                return {}
            while not output.has_room or self._is_hung_up:
                await self._wait()
            chunks = await asyncio.to_thread(_next_chunks, content)

    def _begin(self) -> tuple[dict[str, Any], Iterator[bytes], list[bytes]]:
        facts, content = downloads.begin(self._request)
        return facts, content, _next_chunks(content)


def _next_chunks(content: Iterator[bytes]) -> list[bytes]:
    """Returns less than `READ_BYTES` only at the end. An archive's many small parts are joined."""
    chunks, size = [], 0
    while size < READ_BYTES and (chunk := next(content, None)) is not None:
        chunks.append(chunk)
        size += len(chunk)
    return [b"".join(chunks)] if len(chunks) > 8 else chunks


class Upload(_Transfer):
    """Writes its input into an upload, from the offset `start`. At the input's end it runs `finish`, if that is set."""

    def __init__(self, stream: Stream, request: Request) -> None:
        super().__init__(stream, request)
        self._position: int = request["start"]
        self._flushed_at = self._position
        self._flushing: asyncio.Task[None] | None = None
        stream.input.on_change = self._changed.set

    async def _run(self) -> dict[str, Any]:
        try:
            while not await self._write_waiting():
                while not self._has_work:
                    await self._wait()
        except RequestError:
            if self._request["discards_if_interrupted"]:
                await asyncio.to_thread(uploads.discard, self._request)
            raise
        finally:
            clean_up_uploads_later()
        return {"size": self._position}

    @property
    def _has_work(self) -> bool:
        source = self._stream.input
        return not self._is_hung_up and (bool(source.waiting) or source.has_ended or source.has_gap)

    async def _write_waiting(self) -> bool:
        """Returns whether that was the last of the input."""
        source = self._stream.input
        if source.has_gap:
            raise RequestError(_INTERRUPTED, "conflict")

        chunks, is_last = list(source.waiting), source.has_ended
        if self._flushing and (is_last or self._flushing.done()):
            await self._flushing
            self._flushing = None
        has_more = await asyncio.to_thread(self._write, chunks, is_last)
        if self._stream.facts is None:
            self._stream.begin()
            clean_up_uploads_later()
        source.deliver(sum(map(len, chunks)))
        # An archive is unpacked a few seconds at a time, so that other calls get their turn at a thread.
        while has_more:
            has_more = await asyncio.to_thread(self._finish)

        if not is_last and not self._flushing and self._position - self._flushed_at >= FLUSH_BYTES:
            self._flushed_at = self._position
            self._flushing = asyncio.create_task(asyncio.to_thread(self._flush))
        return is_last

    def _write(self, chunks: list[bytes | memoryview], is_last: bool) -> bool:
        request = self._request
        files.perform(request | {"operation": "write_chunks", "offset": self._position, "chunks": chunks})
        self._position += sum(map(len, chunks))
        return is_last and bool(request["finish"]) and self._finish()

    def _finish(self) -> bool:
        """Returns whether there is more to do."""
        request = self._request
        return bool(files.perform(request | request["finish"] | {"size": self._position}).get("has_more"))

    def _flush(self) -> None:
        descriptor = uploads.duplicate_descriptor(self._request)
        try:
            with errors_naming(self._request["path"]):
                os.fdatasync(descriptor)
        finally:
            os.close(descriptor)


_cleanups: set[asyncio.Task[None]] = set()


def clean_up_uploads_later() -> None:
    """Cleans up idle uploads on the agent's own timer, because an upload may have stalled when the daemon died."""

    async def clean_up() -> None:
        while uploads.any_in_progress():
            await asyncio.sleep(1)
            await asyncio.to_thread(uploads.clean_up_idle)
        _cleanups.clear()

    if uploads.any_in_progress() and not _cleanups:
        _cleanups.add(asyncio.create_task(clean_up()))
