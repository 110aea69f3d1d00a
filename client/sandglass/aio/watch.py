"""A watch on a folder in a sandbox."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator
from typing import Any, Literal, NamedTuple, Self

from sandglass.transport.stream import Output, Stream

# While this many changes wait to be read, the rest wait in the sandbox.
MAX_WAITING_CHANGES = 1000


class Change(NamedTuple):
    """A move is a `removed` and then a `created`. After `overflow`, some changes are lost: list the folder again."""

    type: Literal["created", "modified", "removed", "overflow"]
    path: str
    is_folder: bool


class AsyncWatch:
    """Iterate over a watch for its changes. It ends when it is closed, or when its folder is removed."""

    def __init__(self, stream: Stream) -> None:
        self._changes: asyncio.Queue[Change] = asyncio.Queue(MAX_WAITING_CHANGES)
        self._is_in_place = asyncio.Event()
        stream.on_notice = lambda notice: self._is_in_place.set()
        self._reader = asyncio.create_task(self._read(stream))

    @classmethod
    async def begin(cls, stream: Stream) -> Self:
        watch = cls(stream)
        try:
            await watch._unless_ended(asyncio.create_task(watch._is_in_place.wait()))
        except BaseException:
            await watch.close()
            raise
        return watch

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def __aiter__(self) -> AsyncGenerator[Change, None]:
        while change := await self.next_change():
            yield change

    async def next_change(self, timeout: float | None = None) -> Change | None:
        """Returns None if the watch has ended, or if nothing changes within `timeout` seconds."""
        if not self._changes.empty():
            return self._changes.get_nowait()
        change: Change | None = await self._unless_ended(asyncio.create_task(self._changes.get()), timeout)
        return change

    async def close(self) -> None:
        self._reader.cancel()
        await asyncio.gather(self._reader, return_exceptions=True)

    async def _unless_ended(self, wanted: asyncio.Task[Any], timeout: float | None = None) -> Any:
        """Raises the error that ended the watch, if there was one."""
        try:
            await asyncio.wait([wanted, self._reader], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            if wanted.done():
                return wanted.result()
        finally:
            wanted.cancel()
        if not self._changes.empty():
            return self._changes.get_nowait()
        if self._reader.done() and not self._reader.cancelled():
            self._reader.result()
        return None

    async def _read(self, stream: Stream) -> None:
        rest = b""
        async with contextlib.aclosing(stream.events()) as events:
            async for event in events:
                *lines, rest = (rest + (event.data if isinstance(event, Output) else b"")).split(b"\n")
                for line in lines:
                    change = json.loads(line)
                    await self._changes.put(Change(*(change[name] for name in Change._fields)))
