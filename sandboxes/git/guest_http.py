"""HTTP over the stream of one connection from a guest's git."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

import h11

from common.errors import ApiError
from sandboxes.git.remote import SILENCE_SECONDS
from sandboxes.hosts.streams import SandboxStream


class GuestHttp:
    def __init__(self, stream: SandboxStream) -> None:
        self._stream = stream.channel
        self._incoming = stream.frames()
        self._http = h11.Connection(h11.SERVER)

    @property
    def can_reply(self) -> bool:
        """A response that has begun can only be aborted."""
        return self._http.our_state is h11.SEND_RESPONSE

    async def serve(self, handle: Callable[[h11.Request], Awaitable[None]]) -> None:
        with contextlib.suppress(h11.ProtocolError, TimeoutError, ApiError):
            while isinstance(request := await self._next(), h11.Request):
                await handle(request)
                if self._http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                    break
                self._http.start_next_cycle()
            await self._stream.drain()

    async def reply_in_parts(self, kind: str, content: AsyncIterator[bytes]) -> None:
        await self.send(h11.Response(status_code=200, headers=[("Content-Type", kind)]))
        async for chunk in content:
            await self.send(h11.Data(chunk))
        await self.send(h11.EndOfMessage())

    async def reply(self, status: int, kind: str, content: bytes) -> None:
        headers = [("Content-Type", kind), ("Content-Length", str(len(content)))]
        for event in (
            h11.Response(status_code=status, headers=headers),
            h11.Data(content),
            h11.EndOfMessage(),
        ):
            await self.send(event)

    async def body(self, most_bytes: int) -> AsyncIterator[bytes]:
        if self._http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))
        count = 0
        while isinstance(event := await self._next(), h11.Data):
            if (count := count + len(event.data)) > most_bytes:
                raise ApiError(
                    "too_large", f"The git proxy takes at most {most_bytes // 2**20:,} MiB at a time."
                )
            yield bytes(event.data)

    async def _next(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            async with asyncio.timeout(SILENCE_SECONDS):
                try:
                    data = (await anext(self._incoming)).payload
                except StopAsyncIteration:
                    data = b""
            self._http.receive_data(data)
        return event

    async def send(self, event: h11.Event) -> None:
        if self._stream.is_over:
            raise ApiError("not_running", "git has hung up.")
        async with asyncio.timeout(SILENCE_SECONDS):
            await self._stream.write(self._http.send(event) or b"")


async def discard(chunks: AsyncIterator[bytes]) -> None:
    async for _ in chunks:
        pass
