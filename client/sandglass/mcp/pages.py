"""Splits output and files into pages that a model can read at once, and says how to get the next page."""

import asyncio
import codecs
import contextlib

from sandglass.aio.command import AsyncCommand
from sandglass.transport.stream import Gap

PAGE_BYTES = 20_000
HEAD_BYTES = 5_000


async def head_and_tail(command: AsyncCommand, *, wait_seconds: float) -> str:
    """Returns the beginning and the end of the output, where the cause of a failure usually is."""
    head, tail, total = b"", b"", 0
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(wait_seconds), contextlib.aclosing(command.output()) as events:
            async for event in events:
                if isinstance(event, Gap):
                    tail, total = b"", total + event.missing_bytes
                    continue
                head += event.data[: max(HEAD_BYTES - total, 0)]
                tail, total = (tail + event.data)[-PAGE_BYTES:], total + len(event.data)

    if total == len(tail):
        return _with_status(tail.decode(errors="replace"), command, total)

    text, shown = whole_characters(head)
    tail = tail[HEAD_BYTES - PAGE_BYTES :]
    cut = f"[Cut: {total - shown - len(tail):,} bytes are left out here. {_how_to_continue(command, shown)}]"
    return _with_status(f"{text}\n{cut}\n{tail.decode(errors='ignore')}", command, total)


async def page(command: AsyncCommand, *, offset: int, wait_seconds: float) -> str:
    data, lost = b"", ""
    with contextlib.suppress(TimeoutError):
        # The extra second is for reading what is there already.
        async with (
            asyncio.timeout(wait_seconds + 1),
            contextlib.aclosing(command.output(offset=offset)) as events,
        ):
            async for event in events:
                if isinstance(event, Gap):
                    offset, data = offset + len(data) + event.missing_bytes, b""
                    lost = f"[The output before offset {offset} is no longer kept.]\n"
                elif len(data := data + event.data) > PAGE_BYTES:
                    text, shown = whole_characters(data[:PAGE_BYTES])
                    return f"{lost}{text}\n[Cut: there is more. {_how_to_continue(command, offset + shown)}]"
    return _with_status(lost + data.decode(errors="replace"), command, offset + len(data))


def whole_characters(data: bytes) -> tuple[str, int]:
    """Returns the text and its length in bytes, leaving out a last character that is incomplete."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    return decoder.decode(data), len(data) - len(decoder.getstate()[0])


def _with_status(text: str, command: AsyncCommand, offset: int) -> str:
    if command.state in ("queued", "running"):
        status = f"The command is still {command.state}. {_how_to_continue(command, offset)} `kill_command` ends it."
    elif command.state == "exited":
        status = f"Exit code {command.exit_code}."
    else:
        status = {
            "timed_out": "The command was killed at its time limit. Give a longer `timeout_seconds` if it needs one.",
            "interrupted": "The sandbox stopped before the command ended. `list_sandboxes` says why.",
        }.get(command.state, f"The command was killed, with exit code {command.exit_code}.")
    return f"{text.removesuffix(chr(10))}\n[{status}]" if text else f"[No output. {status}]"


def _how_to_continue(command: AsyncCommand, offset: int) -> str:
    return f"To read on, call `read_output` with command_id={command.id} and offset={offset}."
