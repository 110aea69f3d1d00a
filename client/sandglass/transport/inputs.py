"""Turns whatever is given as a command's standard input into a stream of bytes."""

import asyncio
import contextlib
import os
import queue
import threading
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from concurrent.futures import Future
from typing import IO

READ_BYTES = 1024 * 1024

# A `str` is the content itself. A `Path` names a local file to read the content from.
Input = bytes | str | os.PathLike[str] | IO[bytes] | Iterable[bytes] | AsyncIterable[bytes]


async def chunks_of(source: Input) -> AsyncIterator[bytes]:
    if isinstance(source, str | bytes | bytearray):
        yield source.encode() if isinstance(source, str) else bytes(source)
        return

    if isinstance(source, os.PathLike):
        with await asyncio.to_thread(open, source, "rb") as file:
            async for chunk in chunks_of(file):
                yield chunk
        return

    if not isinstance(source, AsyncIterable):
        read = getattr(source, "read1", None) or getattr(source, "read", None)
        source = _from_thread(iter(lambda: read(READ_BYTES) or b"", b"") if read else iter(source))
    async for chunk in source:
        yield chunk.encode() if isinstance(chunk, str) else bytes(chunk)


async def _from_thread(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Reads on a daemon thread, since a read from a terminal may never return and must not keep the program alive."""
    requests: queue.SimpleQueue[Future[bytes | None] | None] = queue.SimpleQueue()

    def serve() -> None:
        while (request := requests.get()) and request.set_running_or_notify_cancel():
            # The loop may have closed during the read.
            with contextlib.suppress(RuntimeError):
                try:
                    chunk = next(chunks, None)
                except Exception as error:
                    request.set_exception(error)
                else:
                    request.set_result(chunk)

    threading.Thread(target=serve, daemon=True).start()
    try:
        while True:
            requests.put(request := Future[bytes | None]())
            if (chunk := await asyncio.wrap_future(request)) is None:
                return
            yield chunk
    finally:
        requests.put(None)
