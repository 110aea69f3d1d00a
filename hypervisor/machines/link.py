"""The daemon's end of the connection to an agent. Nothing that arrives from the guest is trusted."""

import asyncio
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hypervisor.agent.frames import (
    FILLER_LENGTH,
    MAX_CHUNK,
    MAX_PAYLOAD,
    RAW,
    VERSION,
    Decoder,
    Frame,
    Kind,
    ProtocolError,
)
from hypervisor.protocol.errors import HostError
from hypervisor.system.unix_sockets import short_address

CALL_SECONDS = 60

_FRAMES_PER_TURN = 64
_GUEST_MESSAGE_CHARACTERS = 500


class LinkClosed(HostError):
    def __init__(self) -> None:
        super().__init__("The sandbox is not running.", code="not_running")


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._incoming: asyncio.BaseTransport = writer.transport
        self._replies: dict[bytes, asyncio.Future[Frame]] = {}
        self._pump: asyncio.Task[None] | None = None
        self.listeners: dict[bytes, Callable[[Frame], None]] = {}
        self.violation: str | None = None

    @classmethod
    async def connect(cls, path: Path) -> "Link":
        with short_address(path) as address:
            return cls(*await asyncio.open_unix_connection(address, limit=MAX_PAYLOAD))

    @classmethod
    async def over_fifos(cls, to_agent: Path, from_agent: Path) -> "Link":
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(limit=MAX_PAYLOAD)
        writing = open(os.open(to_agent, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0)  # noqa: SIM115
        reading = open(os.open(from_agent, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)  # noqa: SIM115

        incoming, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), reading)
        outgoing, pacing = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), writing
        )
        link = cls(reader, asyncio.StreamWriter(outgoing, pacing, None, loop))
        link._incoming = incoming
        return link

    async def greet(self, *, midstream: bool = False) -> None:
        """Exchanges HELLO frames with the agent. Pass `midstream` if an earlier daemon may have left half a frame."""
        nonce = os.urandom(16)
        if midstream:
            self._writer.write(bytes(FILLER_LENGTH))
        self.send(Frame(Kind.HELLO, nonce, VERSION))

        hello = Frame(Kind.HELLO, nonce, VERSION).encode()
        echo, version = hello[:17], hello[17:]
        seen = b""
        while len(seen.partition(echo)[2]) < len(version):
            try:
                data = await self._reader.read(MAX_CHUNK)
            except ConnectionError:
                data = b""
            if not data:
                raise LinkClosed
            seen = seen[-len(hello) :] + data

        rest = seen.partition(echo)[2]
        if not rest.startswith(version):
            raise HostError(
                f"Its agent speaks version {int.from_bytes(rest[:8])} of the protocol, and its host {VERSION}. "
                "Start it again, which gives it the host's."
            )
        self._pump = asyncio.create_task(self._read_frames(rest[len(version) :]))

    def send(self, frame: Frame) -> None:
        if not self._writer.is_closing():
            self._writer.write(frame.encode())

    async def call(self, operation: str, data: bytes = b"", **arguments: Any) -> dict[str, Any]:
        payload = json.dumps({"operation": operation, **arguments}).encode() + b"\n" + data
        if len(payload) > MAX_PAYLOAD:
            raise HostError("The request is too large to pass to the sandbox.", code="too_large")
        if self._writer.is_closing():
            raise LinkClosed

        channel = os.urandom(16)
        reply = self._replies[channel] = asyncio.get_running_loop().create_future()
        try:
            self.send(Frame(Kind.CALL, channel, 0, payload))
            async with asyncio.timeout(CALL_SECONDS):
                return _result_of(await reply)
        except TimeoutError:
            message = f"The sandbox did not answer within {CALL_SECONDS} seconds. It may be overloaded."
            raise HostError(message, code="guest_error") from None
        finally:
            del self._replies[channel]

    @contextmanager
    def closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    async def closes_within(self, seconds: float) -> bool:
        if self._pump is None:
            return True
        done, _ = await asyncio.wait([self._pump], timeout=seconds)
        return bool(done)

    async def finish(self) -> None:
        """Reads the remaining frames of a machine that has exited, and closes the link."""
        await self.closes_within(1)
        self.close()

    def close(self) -> None:
        if not self._writer.is_closing():
            self._writer.transport.abort()
        self._incoming.close()
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(LinkClosed())

    async def _read_frames(self, data: bytes) -> None:
        decoder = Decoder()
        try:
            while True:
                for count, frame in enumerate(decoder.feed(data), start=1):
                    self._dispatch(frame)
                    if count % _FRAMES_PER_TURN == 0:
                        await asyncio.sleep(0)

                # Stop reading from a guest that does not read the replies, so that they cannot pile up in memory.
                await self._writer.drain()
                if not (data := await self._reader.read(MAX_PAYLOAD)):
                    return
        except ProtocolError as error:
            self.violation = str(error)
        except ConnectionError:
            return
        finally:
            self.close()

    def _dispatch(self, frame: Frame) -> None:
        if frame.kind == Kind.REPLY:
            reply = self._replies.get(frame.channel)
            if reply and not reply.done():
                reply.set_result(frame)
        elif listener := self.listeners.get(frame.channel):
            listener(frame)


def parse_json_object(payload: bytes) -> dict[str, Any]:
    try:
        document = json.loads(payload)
    except (ValueError, RecursionError):
        raise ProtocolError("a message that is not JSON") from None
    if not isinstance(document, dict):
        raise ProtocolError("a message that is not an object")
    return document


def printable(text: object) -> str:
    """Shortens text from a guest and blanks its control characters, so that it is safe to store and show."""
    return "".join(c if c.isprintable() else " " for c in str(text)[:_GUEST_MESSAGE_CHARACTERS])


def _result_of(reply: Frame) -> dict[str, Any]:
    if reply.offset == RAW:
        return {"bytes": reply.payload}

    try:
        document = parse_json_object(reply.payload)
    except ProtocolError as error:
        raise HostError(f"The sandbox answered with {error}.", code="guest_error") from None

    match document:
        case {"result": dict() as result}:
            return result
        case {
            "error": {
                "code": "invalid" | "not_found" | "conflict" | "guest_error" as code,
                "message": str() as message,
            }
        }:
            raise HostError(printable(message), code=code)
    raise HostError("The sandbox gave an answer that makes no sense.", code="guest_error")
