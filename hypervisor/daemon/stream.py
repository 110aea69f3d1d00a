"""Streams one command to one reader over a WebSocket, and takes that reader's input.

The portal relays these messages unchanged, so docs/api.md describes them.
"""

import asyncio
import contextlib
import json

from aiohttp import WSMsgType, web

from hypervisor.agent.frames import INPUT_WINDOW, MAX_CHUNK
from hypervisor.commands.command import Command
from hypervisor.commands.log import Cursor
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import STREAM_HEADER

WINDOW_BYTES = 1024 * 1024

_OVERHEAD_BYTES = 100


class Stream:
    def __init__(
        self, socket: web.WebSocketResponse, command: Command, *, offset: int, foreground: bool, follow: bool
    ) -> None:
        """A negative `offset` counts back from the end of the output."""
        self._socket = socket
        self._command = command
        self._foreground = foreground
        self._end = None if follow else command.log.end
        start = min(offset, command.log.end) if offset >= 0 else max(command.log.end + offset, 0)
        self._cursor = Cursor(command.log, start)
        self._acknowledged = start
        self._input_reported = 0
        # Input queues here while the command cannot take it, so that signals are not blocked. None marks the end.
        self._input: asyncio.Queue[tuple[int, bytes] | None] = asyncio.Queue()
        self._input_bytes = 0
        self._input_ended = False
        self._input_taken = asyncio.Event()

    async def serve(self) -> None:
        with contextlib.ExitStack() as stack:
            changed = stack.enter_context(self._command.watched())
            if self._foreground:
                stack.enter_context(self._command.in_foreground(self._cursor.offset))

            work = (self._send_all(changed), self._receive_all(changed), self._pass_input_on())
            tasks = [asyncio.create_task(each) for each in work]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            except HostError as error:
                await self._socket.send_json({"type": "error", "code": error.code, "message": error.message})
            except (ConnectionError, FileNotFoundError):
                return
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def _send_all(self, changed: asyncio.Event) -> None:
        command = self._command
        turn = command.turn
        if command.is_terminal:
            taken = max(command.input_sent, command.input_delivered)
            await self._socket.send_json({"type": "ready", "output": command.log.end, "input": taken})

        while True:
            changed.clear()
            if command.is_terminal and command.turn != turn:
                raise HostError(
                    "This terminal was opened somewhere else. Reload to take it back.", code="conflict"
                )
            if self._foreground and command.input_delivered != self._input_reported:
                self._input_reported = command.input_delivered
                await self._socket.send_json({"type": "stdin_ack", "offset": self._input_reported})

            caught_up = self._cursor.offset >= (command.log.end if self._end is None else self._end)
            if caught_up and (self._end is not None or not command.running):
                await self._socket.send_json(
                    {"type": "end", "command": command.report().model_dump(mode="json")}
                )
                return

            if not caught_up and self._cursor.offset - self._acknowledged < WINDOW_BYTES:
                await self._send_next()
            else:
                await changed.wait()

    async def _send_next(self) -> None:
        wanted = self._cursor.offset
        chunk = self._cursor.read()
        resumed = chunk.offset if chunk else self._cursor.offset
        if resumed > wanted:
            self._acknowledged += resumed - wanted
            await self._socket.send_json({"type": "gap", "from": wanted, "to": resumed})
        if chunk:
            await self._socket.send_bytes(STREAM_HEADER.pack(chunk.stream, chunk.offset) + chunk.data)

    async def _receive_all(self, changed: asyncio.Event) -> None:
        async for message in self._socket:
            if message.type == WSMsgType.BINARY:
                await self._on_input(message.data)
            elif message.type == WSMsgType.TEXT:
                await self._on_text(message.data)
                changed.set()

    async def _on_input(self, data: bytes) -> None:
        if not self._foreground:
            raise HostError("Only the client that started a command can write to it.", code="forbidden")
        if not STREAM_HEADER.size < len(data) <= STREAM_HEADER.size + MAX_CHUNK or data[0] != 0:
            raise HostError(
                f"Input is a zero byte, an 8-byte offset and 1 to {MAX_CHUNK} bytes.", code="invalid"
            )

        _, offset = STREAM_HEADER.unpack_from(data)
        while self._input_bytes > 2 * INPUT_WINDOW:
            self._input_taken.clear()
            await self._input_taken.wait()
        self._input_bytes += len(data) + _OVERHEAD_BYTES
        self._input.put_nowait((offset, data[STREAM_HEADER.size :]))

    async def _pass_input_on(self) -> None:
        while chunk := await self._input.get():
            await self._command.send_input(*chunk)
            self._input_bytes -= STREAM_HEADER.size + len(chunk[1]) + _OVERHEAD_BYTES
            self._input_taken.set()
        await self._command.end_input()
        await asyncio.Future()

    async def _on_text(self, text: str) -> None:
        try:
            message = json.loads(text)
        except (ValueError, RecursionError):
            message = None

        match message:
            case {"type": "ack", "offset": int(offset)}:
                offset = min(offset, self._cursor.offset)
                self._acknowledged = max(self._acknowledged, offset)
                if self._foreground:
                    self._command.acknowledge_from_client(offset)
            case {"type": "stdin_end"} if self._foreground:
                if not self._input_ended:
                    self._input_ended = True
                    self._input.put_nowait(None)
            case {"type": "signal", "signal": int(number)} if self._foreground and 1 <= number <= 64:
                await self._command.send_signal(number)
            case {"type": "resize", "rows": int(rows), "columns": int(columns)} if self._foreground:
                await self._command.resize(*(min(max(count, 1), 1000) for count in (rows, columns)))
            case _:
                raise HostError(
                    "That message is not understood here. See the WebSocket protocol.", code="invalid"
                )
