"""The daemon's end of the connection to an agent. Nothing that arrives from the guest is trusted."""

import asyncio
import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hypervisor.agent.frames import (
    FILLER_LENGTH,
    FOR_GOOD,
    LAST_KINDS,
    MAX_PAYLOAD,
    NO_CHANNEL,
    VERSION,
    Frame,
    Kind,
    ProtocolError,
)
from hypervisor.protocol.connection import FrameConnection
from hypervisor.protocol.errors import HostError
from hypervisor.system.unix_sockets import short_address

CALL_SECONDS = 60
# Users' streams get no further once this much is waiting for a guest that does not read.
MAX_UNSENT_BYTES = 256 * 2**20

# Roughly what a held frame takes apart from its payload.
_FRAME_BYTES = 200
_GUEST_MESSAGE_CHARACTERS = 500
_GUEST_CODES = ("invalid", "not_found", "conflict", "too_large", "rate_limited", "guest_error")


class LinkClosed(HostError):
    def __init__(self) -> None:
        super().__init__("The sandbox is not running.", code="not_running")


class GuestSilent(HostError):
    """The guest is slow or hung. It may still do what it was asked."""

    def __init__(self) -> None:
        message = f"The sandbox did not answer within {CALL_SECONDS} seconds. It may be overloaded."
        super().__init__(message, code="guest_error")


class Channel:
    """One attachment to a stream in the guest, or one call."""

    def __init__(self, link: "Link", on_frame: Callable[[Frame], None], on_lost: Callable[[], None]) -> None:
        self.id = os.urandom(16)
        self.link = link
        self.on_frame, self.on_lost = on_frame, on_lost

    def send(self, kind: Kind, offset: int = 0, payload: bytes = b"") -> None:
        self.link.send(Frame(kind, self.id, offset, payload))

    def forget(self) -> bool:
        """Stops listening. Returns whether the channel was still open."""
        return self.link.channels.pop(self.id, None) is not None

    def close(self, *, for_good: bool) -> None:
        if self.forget():
            self.send(Kind.CLOSE, FOR_GOOD if for_good else 0)


class Link(FrameConnection):
    def __init__(self) -> None:
        super().__init__()
        self.channels: dict[bytes, Channel] = {}
        self.on_git_request: Callable[[], None] = lambda: None
        self._hello = Frame(Kind.HELLO, os.urandom(16), VERSION).encode()
        # What the guest has sent so far, until it has echoed the HELLO.
        self._before_hello: bytes | None = b""
        self._greeted = asyncio.Event()
        self._their_version = VERSION
        # While the link is held, what is sent waits here.
        self._held: list[Frame] | None = None
        self._held_bytes = 0
        self._is_quiet = asyncio.Event()

    @classmethod
    async def connect(cls, path: Path) -> "Link":
        with short_address(path) as address:
            return (await asyncio.get_running_loop().create_unix_connection(cls, address))[1]

    @classmethod
    async def over_fifos(cls, to_agent: Path, from_agent: Path) -> "Link":
        loop, link = asyncio.get_running_loop(), cls()
        writing = open(os.open(to_agent, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0)  # noqa: SIM115
        reading = open(os.open(from_agent, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)  # noqa: SIM115
        link._outgoing, _ = await loop.connect_write_pipe(asyncio.Protocol, writing)
        await loop.connect_read_pipe(lambda: link, reading)
        return link

    async def greet(self, *, midstream: bool = False) -> None:
        """Exchanges HELLO frames with the agent. Pass `midstream` if an earlier daemon may have left half a frame."""
        if not self.is_closed:
            self._outgoing.write(bytes(FILLER_LENGTH if midstream else 0) + self._hello)
        await self._greeted.wait()
        if self._their_version != VERSION:
            raise HostError(
                f"Its agent speaks version {self._their_version} of the protocol, and its host {VERSION}. "
                "Start it again, which gives it the host's."
            )
        if self._before_hello is not None:
            raise LinkClosed

    async def hold(self) -> None:
        """Returns once no frame is on its way in either direction. Channels stay open, and wait for `release`.

        This is also how a restored machine is greeted, since its agent was saved while it was held.
        """
        self._before_hello = None
        self._is_quiet.clear()
        self.send(Frame(Kind.HOLD, NO_CHANNEL))
        self._held = []
        if not self.is_closed:
            await self._is_quiet.wait()
        if self.is_closed:
            raise LinkClosed

    def release(self) -> None:
        if self._held is not None:
            held, self._held, self._held_bytes = self._held, None, 0
            for frame in (Frame(Kind.RELEASE, NO_CHANNEL), *held):
                self.send(frame)

    def disconnect(self) -> None:
        """Lets a held link outlast its machine."""
        self._incoming.set_protocol(asyncio.Protocol())
        self._close_transports()

    def take_connection_of(self, other: "Link") -> None:
        """Joins this link's channels to the machine that was restored from its own. Both links are held."""
        self._incoming, self._outgoing = other._incoming, other._outgoing
        self._incoming.set_protocol(self)

    def send(self, frame: Frame) -> None:
        if self._held is None:
            super().send(frame)
        else:
            self._held.append(frame)
            self._held_bytes += len(frame.payload) + _FRAME_BYTES

    def open(
        self,
        request: dict[str, Any],
        on_frame: Callable[[Frame], None],
        *,
        on_lost: Callable[[], None] = lambda: None,
        data: bytes = b"",
    ) -> Channel:
        payload = json.dumps(request).encode() + b"\n" + data
        if len(payload) > MAX_PAYLOAD:
            raise HostError("The request is too large to pass to the sandbox.", code="too_large")
        if self.is_closed:
            raise LinkClosed

        channel = Channel(self, on_frame, on_lost)
        self.channels[channel.id] = channel
        channel.send(Kind.OPEN, 0, payload)
        return channel

    def tell(self, operation: str, **arguments: Any) -> None:
        """Makes a call without waiting for its answer, so a hung guest delays nobody."""
        with contextlib.suppress(LinkClosed):
            self.open({"operation": operation, **arguments}, lambda frame: None).forget()

    async def call(self, operation: str, **arguments: Any) -> dict[str, Any]:
        answer: asyncio.Future[Frame | None] = self._loop.create_future()

        def settle(frame: Frame | None = None) -> None:
            if not answer.done() and (frame is None or frame.kind in LAST_KINDS):
                answer.set_result(frame)

        channel = self.open({"operation": operation, **arguments}, settle, on_lost=settle)
        try:
            async with asyncio.timeout(CALL_SECONDS):
                return _result_of(await answer)
        except TimeoutError:
            raise GuestSilent from None
        finally:
            channel.close(for_good=True)

    def require_room(self) -> None:
        if self.unsent_bytes + self._held_bytes > MAX_UNSENT_BYTES:
            raise HostError(
                "The sandbox is not reading what it is sent. It may be overloaded.", code="unavailable"
            )

    @contextlib.contextmanager
    def closed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    async def finish(self) -> None:
        """Reads the remaining frames of a machine that has exited, and closes the link."""
        await self.closes_within(1)
        self.close()

    def data_received(self, data: bytes) -> None:
        if self._before_hello is None:
            super().data_received(data)
            return

        # An earlier daemon's frames may come first, and the first of them may be cut anywhere.
        echo, version = self._hello[:17], self._hello[17:]
        self._before_hello = self._before_hello[-len(self._hello) :] + data
        if len(rest := self._before_hello.partition(echo)[2]) >= len(version):
            self._before_hello, self._their_version = None, int.from_bytes(rest[:8])
            self._greeted.set()
            super().data_received(rest[len(version) :])

    def on_frame(self, frame: Frame) -> None:
        if frame.kind == Kind.GIT_REQUEST:
            self.on_git_request()
        elif frame.kind == Kind.HOLD:
            self._is_quiet.set()
        elif channel := self.channels.get(frame.channel):
            channel.on_frame(frame)

    def on_close(self) -> None:
        self._greeted.set()
        self._is_quiet.set()
        for channel in list(self.channels.values()):
            if channel.forget():
                channel.on_lost()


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


def error_in(frame: Frame) -> HostError:
    with contextlib.suppress(ProtocolError):
        match parse_json_object(frame.payload):
            case {"code": str() as code, "message": str() as message} if code in _GUEST_CODES:
                return HostError(printable(message), code=code)
    return HostError("The sandbox gave an answer that makes no sense.", code="guest_error")


def _result_of(answer: Frame | None) -> dict[str, Any]:
    if answer is None:
        raise LinkClosed
    if answer.kind == Kind.ERROR:
        raise error_in(answer)
    try:
        return parse_json_object(answer.payload)
    except ProtocolError as error:
        raise HostError(f"The sandbox answered with {error}.", code="guest_error") from None
