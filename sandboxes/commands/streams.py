"""A foreground command's input and output, for code in the portal that is itself the client."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any, Self

from common.errors import ApiError
from common.threads import in_thread
from hypervisor.client.host import HostSocket
from hypervisor.protocol.messages import STREAM_HEADER, CommandReport
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import record_outcome
from sandboxes.hosts.client import as_api_error, client_for

CHUNK_BYTES = 256 * 1024
WINDOW_BYTES = 1024 * 1024


class CommandStream:
    def __init__(self, command: Command, host: HostSocket) -> None:
        self.command = command
        self._host = host
        self._sent = self._confirmed = 0
        self._window_open = asyncio.Event()
        self.is_over = False
        # The flow control window bounds this queue. Reading ahead keeps stdin acknowledgements from waiting behind
        # output.
        self._messages: asyncio.Queue[bytes | dict[str, Any]] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def open(cls, command: Command) -> Self:
        with as_api_error():
            client = client_for(command.sandbox.host)
            return cls(
                command,
                await client.stream(command.sandbox_id, command.id, offset=0, foreground=True, follow=True),
            )

    async def output(self) -> AsyncIterator[tuple[int, bytes]]:
        """Yields the stream number and the bytes of each chunk. Afterwards, `command` holds the outcome."""
        while isinstance(message := await self._messages.get(), bytes):
            yield message[0], message[STREAM_HEADER.size :]
            await self._host.acknowledge(message)

        if message["type"] == "error":
            raise ApiError(message["code"], message["message"])
        await in_thread(record_outcome, self.command, CommandReport.model_validate(message["command"]))

    async def write(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            chunk = data[start : start + CHUNK_BYTES]
            await self.drain(WINDOW_BYTES - len(chunk))
            await self._host.send_if_open(STREAM_HEADER.pack(0, self._sent) + chunk)
            self._sent += len(chunk)

    async def drain(self, all_but_bytes: int = 0) -> None:
        """Waits until the command has received its input, apart from at most `all_but_bytes`."""
        while self._sent - self._confirmed > all_but_bytes and not self.is_over:
            self._window_open.clear()
            await self._window_open.wait()

    async def tell(self, kind: str, **fields: object) -> None:
        await self._host.send_if_open(json.dumps({"type": kind, **fields}))

    async def close(self) -> None:
        """Closes the stream. The command is not resumable, so its host then hangs up on it."""
        await self._host.close()
        await self._reader

    async def _read(self) -> None:
        async for message in self._host.until_closed():
            if isinstance(message, bytes):
                self._messages.put_nowait(message)
            elif (notice := json.loads(message))["type"] == "stdin_ack":
                self._confirmed = notice["offset"]
                self._window_open.set()
            elif notice["type"] in ("end", "error"):
                self._messages.put_nowait(notice)

        self.is_over = True
        self._window_open.set()
        self._messages.put_nowait(
            {"type": "error", "code": "host_unreachable", "message": "The sandbox's host went away."}
        )
