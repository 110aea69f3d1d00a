"""Reads a host's streams as a portal does."""

import json
import uuid
from typing import NamedTuple

from hypervisor.agent.frames import OUTPUT_KINDS, Kind


class Ended(NamedTuple):
    output: bytes
    result: dict


def upload_arguments(path, **changes):
    finish = {"operation": "finish_upload", "mode": 0, "replaces": ""}
    name = {"upload": uuid.uuid4().hex, "discards_if_interrupted": False}
    return {"path": path, "user": "", "start": 0, "finish": finish, **name} | changes


def download_arguments(path, **changes):
    return {"path": path, "user": "", "start": 0, "length": None, "version": ""} | changes


async def next_frame(stream):
    """Returns the next frame that is not about input, and acknowledges it."""
    while (frame := await stream.receive()).kind == Kind.STDIN_ACK:
        pass
    if frame.kind in OUTPUT_KINDS:
        stream.acknowledge(frame.offset + len(frame.payload))
    return frame


async def read_until(stream, wanted):
    seen = b""
    while wanted not in seen:
        frame = await next_frame(stream)
        assert frame.kind != Kind.EXIT, seen
        seen += frame.payload
    return seen


async def read_to_end(stream):
    parts = []
    while (frame := await next_frame(stream)).kind != Kind.EXIT:
        parts.append(frame.payload)
    stream.close(for_good=True)
    return Ended(b"".join(parts), json.loads(frame.payload))
