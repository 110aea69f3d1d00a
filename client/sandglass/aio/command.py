"""A command in a sandbox, and the output that has been read from it."""

import asyncio
import codecs
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from typing import Any, Self

from sandglass.errors import TooLarge
from sandglass.schemas import CommandFields
from sandglass.transport.connection import Connection, new_key
from sandglass.transport.inputs import Input, chunks_of
from sandglass.transport.stream import Gap, Output, Stream

MAX_KEPT_BYTES = 256 * 1024 * 1024
INPUT_BYTES_PER_REQUEST = 512 * 1024
QUEUE_POLL_SECONDS = 0.5
HANG_UP = 1

TextCallback = Callable[[str], object]


class Transcript:
    """Keeps output, and passes it to callbacks as text in which no character is split."""

    def __init__(self, on_stdout: TextCallback | None = None, on_stderr: TextCallback | None = None) -> None:
        self._callbacks = {"stdout": on_stdout, "stderr": on_stderr}
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace") for name in self._callbacks}
        self._kept = {"stdout": bytearray(), "stderr": bytearray()}
        self.missing_bytes = 0

    def add(self, event: Output | Gap) -> None:
        if isinstance(event, Gap):
            self.missing_bytes += event.missing_bytes
            return

        if len(self._kept[event.stream]) <= MAX_KEPT_BYTES:
            self._kept[event.stream] += event.data
        self._call_back(event.stream, event.data)

    def finish(self) -> None:
        for stream in self._callbacks:
            self._call_back(stream, b"")

    def bytes_of(self, stream: str) -> bytes:
        if len(self._kept[stream]) > MAX_KEPT_BYTES:
            raise TooLarge(
                f"The command wrote over 256 MiB to {stream}. Read output that long with `stream()`."
            )
        return bytes(self._kept[stream])

    def _call_back(self, stream: str, data: bytes) -> None:
        if (callback := self._callbacks[stream]) and (
            text := self._decoders[stream].decode(data, final=not data)
        ):
            callback(text)


class CommandResult(CommandFields):
    """A command with its output, which is available once `exec` or `wait` has returned."""

    _transcript = Transcript()

    @property
    def stdout(self) -> str:
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    @property
    def stdout_bytes(self) -> bytes:
        return self._transcript.bytes_of("stdout")

    @property
    def stderr_bytes(self) -> bytes:
        return self._transcript.bytes_of("stderr")

    @property
    def missing_bytes(self) -> int:
        """How much output of a background command was no longer kept when it was read."""
        return self._transcript.missing_bytes


class AsyncCommand(CommandResult):
    def __init__(self, connection: Connection, raw: dict[str, Any]) -> None:
        super().__init__(raw)
        self._connection = connection
        self._foreground: Stream | None = None

    @classmethod
    def in_foreground(
        cls,
        connection: Connection,
        request: dict[str, Any],
        stdin: AsyncIterator[bytes] | None,
        on_output_end: Callable[[], object] | None = None,
    ) -> Self:
        """Prepares a command, which starts when its output is first read."""
        command = cls(connection, {})
        opening = {**request, "idempotency_key": new_key()}
        command._foreground = command._stream(opening, stdin, on_output_end)
        return command

    def __aiter__(self) -> AsyncGenerator[Output | Gap, None]:
        return self.output()

    async def output(self, *, follow: bool = True, offset: int = 0) -> AsyncGenerator[Output | Gap, None]:
        """Yields the output until the command ends. With `follow=False`, yields only the output so far."""
        stream = self._foreground
        if stream is None:
            opening = {"type": "attach", "sandbox": self.sandbox_id, "command": self.id}
            stream = self._stream(opening | {"follow": follow, "offset": offset})

        try:
            async with contextlib.aclosing(stream.events()) as events:
                async for event in events:
                    yield event
        finally:
            self._foreground = None

    async def wait(
        self, *, on_stdout: TextCallback | None = None, on_stderr: TextCallback | None = None
    ) -> Self:
        self._transcript = Transcript(on_stdout, on_stderr)
        async with contextlib.aclosing(self.output()) as events:
            async for event in events:
                self._transcript.add(event)
        self._transcript.finish()
        return self

    async def refresh(self) -> None:
        self.raw.update(await self._connection.call("GET", self._path))

    async def kill(self, signal: int | str = "KILL") -> None:
        """`KILL` also ends all of the command's descendants. Other signals go to its process group.

        Any signal closes a connection, and leaves a shared terminal.
        """
        if self._foreground and self._foreground.ends_on_any_signal:
            self._foreground.send_signal(HANG_UP)
        elif self._foreground and isinstance(signal, int):
            self._foreground.send_signal(signal)
        else:
            self.raw.update(await self._connection.call("POST", f"{self._path}/kill", {"signal": signal}))

    async def resize(self, rows: int, columns: int) -> None:
        """Resizes the command's terminal, if it has one and is still running."""
        if self._foreground:
            self._foreground.send_control(type="resize", rows=rows, columns=columns)
        elif self.state == "running":
            await self._connection.call("POST", f"{self._path}/resize", {"rows": rows, "columns": columns})

    async def send_input(self, content: Input = b"", *, end: bool = False) -> None:
        """Sends input to a background command that was started with `keep_stdin`. `end` then closes its input."""
        while self.state == "queued":
            await asyncio.sleep(QUEUE_POLL_SECONDS)
            await self.refresh()

        route = f"{self._path}/input"
        async for chunk in chunks_of(content):
            for start in range(0, len(chunk), INPUT_BYTES_PER_REQUEST):
                await self._connection.call("POST", route, chunk[start : start + INPUT_BYTES_PER_REQUEST])
        if end:
            await self._connection.call("POST", route, b"", end=True)

    def _stream(
        self,
        opening: dict[str, Any],
        stdin: AsyncIterator[bytes] | None = None,
        on_output_end: Callable[[], object] | None = None,
    ) -> Stream:
        def on_notice(notice: dict[str, Any]) -> None:
            self.raw.update(notice.get("command", ()))
            if notice["type"] == "output_end" and on_output_end:
                on_output_end()

        stream = Stream(self._connection, opening, stdin)
        stream.on_notice = on_notice
        return stream

    @property
    def _path(self) -> str:
        return f"/sandboxes/{self.sandbox_id}/commands/{self.id}"
