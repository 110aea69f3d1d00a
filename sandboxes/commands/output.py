"""A command's output as a download, read from its host no faster than the client reads it."""

import contextlib
import json
import re
from collections.abc import AsyncGenerator
from typing import Literal

from asgiref.sync import async_to_sync
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from common.errors import ApiError
from common.names import printable
from hypervisor.protocol.messages import STREAM_HEADER
from sandboxes.access import ending_with_access
from sandboxes.commands.masking import masked
from sandboxes.commands.models import Command
from sandboxes.commands.variables import variables_for
from sandboxes.hosts.client import as_api_error, call_host, client_for
from sandboxes.models import Host

Streams = Literal["both", "stdout", "stderr"]

_NUMBERS = {"both": (1, 2), "stdout": (1,), "stderr": (2,)}


def require_output(command: Command) -> None:
    if command.is_over_ssh:
        raise ApiError("not_found", "That command ran over SSH, and what passes over SSH is not kept.")


def download_output(command: Command, streams: Streams = "both", *, name: str = "") -> StreamingHttpResponse:
    # Check first, since an error cannot be sent once the body has begun.
    require_output(command)
    with call_host(command.sandbox.host) as host:
        report = host.command(command.sandbox_id, command.id)

    name = name or f"{command.sandbox.name}-{command.id.hex[:8]}.log"
    headers = {
        "Content-Disposition": content_disposition_header(as_attachment=True, filename=name),
        "Sandglass-Dropped-Bytes": str(report.first_offset),
    }
    chunks = _read(command.sandbox.host, command, _NUMBERS[streams])
    response = StreamingHttpResponse(chunks, content_type="application/octet-stream", headers=headers)
    return ending_with_access(response, command.sandbox)


def failure_message(command: Command) -> str:
    """Returns the reason why one of Sandglass's own commands failed, in a form that suits an error message."""
    if command.state == Command.State.TIMED_OUT:
        return "The command took too long."
    errors = beginning_of(command, 2**20, "stderr").decode(errors="replace")
    lines = masked(errors, variables_for(command.sandbox, {})).splitlines()
    messages = [line.strip() for line in lines if line.strip() and not re.search(r"\d% \(\d", line)]
    text = " ".join(list(dict.fromkeys(messages))[-4:])[-600:]
    return printable(text) or f"The command ended with status {command.exit_code}."


def beginning_of(command: Command, most_bytes: int, streams: Streams = "stdout") -> bytes:
    host = command.sandbox.host

    async def collect() -> bytes:
        data = bytearray()
        async with contextlib.aclosing(_read(host, command, _NUMBERS[streams])) as chunks:
            async for chunk in chunks:
                data += chunk
                if len(data) >= most_bytes:
                    break
        return bytes(data[:most_bytes])

    return async_to_sync(collect)()


async def _read(source: Host, command: Command, numbers: tuple[int, ...]) -> AsyncGenerator[bytes, None]:
    """Raises an error if the stream breaks early, so that nobody mistakes partial output for all of it."""
    with as_api_error():
        client = client_for(source)
        host = await client.stream(command.sandbox_id, command.id, offset=0, foreground=False, follow=False)

    async with host:
        async for message in host.until_closed():
            if isinstance(message, bytes):
                if message[0] in numbers:
                    yield message[STREAM_HEADER.size :]
                await host.acknowledge(message)
            elif (notice := json.loads(message))["type"] == "gap":
                yield f"\n[{notice['to'] - notice['from']:,} bytes of output are no longer kept]\n".encode()
            elif notice["type"] == "error":
                raise ApiError(notice["code"], notice["message"])
            elif notice["type"] == "end":
                return
    raise ApiError(
        "host_unreachable", "The sandbox's host went away before the end of the output. Try again."
    )
