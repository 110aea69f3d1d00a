"""A command's output as a download or as text, read from its host no faster than the client reads it."""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator
from typing import Literal, NamedTuple

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from common.errors import ApiError
from common.names import printable
from hypervisor.agent.frames import Kind
from sandboxes.access import ending_with_access
from sandboxes.commands.masking import masked
from sandboxes.commands.models import Command
from sandboxes.commands.streams import CommandStream, LogStream
from sandboxes.commands.variables import variables_for
from sandboxes.hosts.client import call_host
from sandboxes.hosts.streams import wait_for

Streams = Literal["both", "stdout", "stderr"]

_KINDS = {"both": (Kind.STDOUT, Kind.STDERR), "stdout": (Kind.STDOUT,), "stderr": (Kind.STDERR,)}


class Captured(NamedTuple):
    stdout: bytes
    stderr: bytes
    # Whether some output is left out, because there was too much or because it is no longer kept.
    is_truncated: bool


def download_output(command: Command, streams: Streams = "both", *, name: str = "") -> StreamingHttpResponse:
    # Check first, since an error cannot be sent once the body has begun.
    log = LogStream(command, follow=False)
    with call_host(command.sandbox.host) as host:
        report = host.command(command.sandbox_id, command.id)

    name = name or f"{command.sandbox.name}-{command.id.hex[:8]}.log"
    headers = {
        "Content-Disposition": content_disposition_header(as_attachment=True, filename=name),
        "Sandglass-Dropped-Bytes": str(report.first_offset),
    }
    response = StreamingHttpResponse(
        _read(log, streams), content_type="application/octet-stream", headers=headers
    )
    return ending_with_access(response, command.sandbox)


def capture(stream: CommandStream, most_bytes: int, *, seconds: float = 60) -> Captured:
    """Reads a stream to its end, and keeps the first `most_bytes` of stdout and of stderr."""

    async def read() -> Captured:
        kept, is_truncated = {Kind.STDOUT: bytearray(), Kind.STDERR: bytearray()}, False
        async with asyncio.timeout(seconds), stream:
            async for frame in stream.frames():
                room = most_bytes - len(kept[frame.kind]) if frame.kind in kept else -1
                is_truncated |= len(frame.payload) > room
                if room > 0:
                    kept[frame.kind] += frame.payload[:room]
        return Captured(bytes(kept[Kind.STDOUT]), bytes(kept[Kind.STDERR]), is_truncated)

    try:
        return wait_for(read)
    except TimeoutError:
        raise ApiError("guest_error", "The sandbox took too long to answer. It may be overloaded.") from None


def failure_message(command: Command, stderr: bytes | None = None) -> str:
    """Returns the reason why one of Sandglass's own commands failed, in a form that suits an error message."""
    if command.state == Command.State.TIMED_OUT:
        return "The command took too long."
    errors = (beginning_of(command, 2**20, "stderr") if stderr is None else stderr).decode(errors="replace")
    lines = masked(errors, variables_for(command.sandbox, {})).splitlines()
    messages = [line.strip() for line in lines if line.strip() and not re.search(r"\d% \(\d", line)]
    text = " ".join(list(dict.fromkeys(messages))[-4:])[-600:]
    return printable(text) or f"The command ended with status {command.exit_code}."


def beginning_of(command: Command, most_bytes: int, streams: Streams = "stdout") -> bytes:
    log = LogStream(command, follow=False)

    async def collect() -> bytes:
        data = bytearray()
        async with contextlib.aclosing(_read(log, streams)) as chunks:
            async for chunk in chunks:
                data += chunk
                if len(data) >= most_bytes:
                    break
        return bytes(data[:most_bytes])

    return wait_for(collect)


async def _read(log: LogStream, streams: Streams) -> AsyncGenerator[bytes, None]:
    """Raises an error if the stream breaks early, so that nobody mistakes partial output for all of it."""
    async with log:
        offset = log.start
        async for frame in log.frames():
            if frame.kind == Kind.GAP:
                yield f"\n[{frame.offset - offset:,} bytes of output are no longer kept]\n".encode()
            elif frame.kind in _KINDS[streams]:
                yield frame.payload
            offset = frame.offset + len(frame.payload)
