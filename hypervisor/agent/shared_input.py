"""Input for a background command, which any number of callers can add to."""

import asyncio
from typing import Any

from .command import Command
from .errors import RequestError
from .frames import WINDOW
from .stream import Request
from .streams import Streams

WAIT_SECONDS = 20
REMEMBERED_KEYS = 1000

_POLL_SECONDS = 0.02


class SharedInput:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        # The command and idempotency key of each recent request, so that a repeated request adds nothing.
        self._done: dict[tuple[str, str], None] = {}

    async def add(self, request: Request) -> dict[str, Any]:
        """Adds all of the data or none of it. While the command is a whole window behind, this waits."""
        key, data = (request["id"], request["key"]), request["data"]
        for _ in range(round(WAIT_SECONDS / _POLL_SECONDS)):
            if key in self._done:
                return {}
            if self._add_if_room(request["id"], data, request["end"]):
                self._remember(key)
                return {}
            await asyncio.sleep(_POLL_SECONDS)
        raise RequestError("The command is not reading its input. None of this input was added.", "conflict")

    def _add_if_room(self, stream_id: str, data: bytes, is_last: bool) -> bool:
        stream = self._streams.find(stream_id)
        if not (isinstance(stream.source, Command) and stream.source.has_shared_input):
            raise RequestError(
                "Only a background command that was started with `stdin` takes input.", "conflict"
            )
        if data and not stream.source.takes_input:
            raise RequestError("The command's input is closed.", "conflict")

        source = stream.input
        if source.received - source.delivered + len(data) > WINDOW:
            return False
        source.receive(source.received, data)
        if is_last:
            source.end()
        return True

    def _remember(self, key: tuple[str, str]) -> None:
        if key[1]:
            self._done[key] = None
        if len(self._done) > REMEMBERED_KEYS:
            del self._done[next(iter(self._done))]
