"""A command's output as a download, read from its host no faster than the reader takes it."""

import json
import struct
from collections.abc import AsyncIterator
from typing import Literal

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from sandboxes.hosts.calls import calling, client_for
from sandboxes.models import Command

Streams = Literal["both", "stdout", "stderr"]

_HEADER = struct.Struct(">BQ")
_NUMBERS = {"both": (1, 2), "stdout": (1,), "stderr": (2,)}


def download_output(command: Command, streams: Streams = "both") -> StreamingHttpResponse:
    # Asked first, since a refusal cannot be sent once the body has begun.
    with calling(command.sandbox.host) as host:
        report = host.command(command.sandbox_id, command.id)

    name = f"{command.sandbox.name}-{command.id.hex[:8]}.log"
    headers = {
        "Content-Disposition": content_disposition_header(as_attachment=True, filename=name),
        "Sandglass-Dropped-Bytes": str(report.first_offset),
    }
    pieces = _read(command.sandbox.host.address, command, _NUMBERS[streams])
    return StreamingHttpResponse(pieces, content_type="application/octet-stream", headers=headers)


async def _read(address: str, command: Command, numbers: tuple[int, ...]) -> AsyncIterator[bytes]:
    client = client_for(address)
    async with await client.stream(
        command.sandbox_id, command.id, offset=0, foreground=False, follow=False
    ) as host:
        async for message in host:
            if isinstance(message, bytes):
                number, offset = _HEADER.unpack_from(message)
                if number in numbers:
                    yield message[_HEADER.size :]
                await host.send_if_open(
                    json.dumps({"type": "ack", "offset": offset + len(message) - _HEADER.size})
                )
            elif (notice := json.loads(message))["type"] == "gap":
                yield f"\n[{notice['to'] - notice['from']:,} bytes of output are no longer kept]\n".encode()
