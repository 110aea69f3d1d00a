"""A stream to a sandbox: a process, a terminal, a port, a file or a watch.

An action checks that its actor may open a stream, and returns one that is not connected yet. Sockets, SSH and
HTTP then all use it in the same way. Subclasses write what must be recorded when a stream opens or ends.
"""

import asyncio
import contextlib
import logging
import uuid
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any, Literal, Self, TypeVar

from asgiref.sync import async_to_sync
from django.db import connection
from pydantic import BaseModel, ValidationError

from common.errors import ApiError
from common.threads import at_once_or_in_thread, in_own_thread, in_thread
from hypervisor.agent.frames import OUTPUT_KINDS, Frame, Kind
from hypervisor.client.host import SLOW_SECONDS, HostError, HostUnreachable
from hypervisor.client.streams import HostStream, json_in
from hypervisor.protocol.messages import StreamSpec
from sandboxes.hosts import client
from sandboxes.models import Sandbox, State
from workspaces.auth.actors import Actor

logger = logging.getLogger(__name__)

# How long a stream waits for a client who has lost its connection.
GRACE_SECONDS = 60

# What an action usually waits for.
Needs = Literal["nothing", "database", "host"]
T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

_unfinished: set[asyncio.Task[Any]] = set()


class SandboxStream:
    # Whether the stream is closed for good, and not only detached, when its user loses access.
    ends_with_access = True

    def __init__(self, sandbox: Sandbox, operation: str, *, data: bytes = b"", **options: Any) -> None:
        # The host is loaded here, because an event loop cannot query the database.
        self.sandbox, self._host = sandbox, sandbox.host
        options.setdefault("run_id", sandbox.run_id)
        self.spec = StreamSpec(operation=operation, sandbox_id=sandbox.id, **options)
        # Where the output begins, what the guest said when the stream opened, and what it said at the end.
        self.start = 0
        self.facts: dict[str, Any] = {}
        self.result: dict[str, Any] | None = None
        self._data = data
        # The host may stay silent for this long before it counts as unreachable.
        self._opening_seconds: float | None = SLOW_SECONDS
        self._owed: asyncio.Task[Any] | None = None

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        self.close(for_good=True)

    def describe(self) -> dict[str, Any]:
        """Returns the fields that tell a socket's client about the stream."""
        return {}

    async def on_opened(self) -> None:
        """Runs before any output is read."""

    async def on_end(self, result: dict[str, Any]) -> None:
        """Runs after the last output is read, and before the reader learns of the end."""

    async def connect(self) -> None:
        """Sends the request. Input may follow at once, without waiting for the guest."""
        with client.as_api_error():
            self.channel: HostStream = await client.client_for(self._host).open_stream(self.spec, self._data)
        # A response that is never sent leaves its stream to the garbage collector.
        self._finalizer = weakref.finalize(self, _close_soon, asyncio.get_running_loop(), self.channel)

    async def opened(self) -> None:
        with client.as_api_error():
            try:
                async with asyncio.timeout(self._opening_seconds):
                    frame = await self.channel.opened()
            except TimeoutError:
                raise HostUnreachable from None
            self.start, self.facts = frame.offset, json_in(frame)
        await self.on_opened()

    async def open(self) -> Self:
        await self.connect()
        try:
            await self.opened()
        except BaseException:
            self.close(for_good=True)
            raise
        return self

    async def receive(self) -> Frame | None:
        """Returns None at the end, when `result` is set."""
        try:
            frame = await self.channel.receive()
            if frame.kind != Kind.EXIT:
                return frame
            result = json_in(frame)
        except HostError as error:
            raise ApiError(error.code, error.message) from error
        await self.on_end(result)
        self.result = result
        return None

    async def frames(self) -> AsyncIterator[Frame]:
        """Yields output, gaps and the output's end. Each frame is acknowledged when the next is asked for."""
        while frame := await self.receive():
            if frame.kind != Kind.STDIN_ACK:
                yield frame
            if frame.kind in OUTPUT_KINDS:
                self.channel.acknowledge(frame.offset + len(frame.payload))

    async def content(self) -> AsyncIterator[bytes]:
        """Yields the output of an open stream, and then closes the stream."""
        try:
            async for frame in self.frames():
                yield frame.payload
        finally:
            self.close(for_good=True)

    async def finished(self) -> dict[str, Any]:
        while await self.receive():
            pass
        assert self.result is not None
        return self.result

    async def ended(self) -> None:
        """Waits for the guest's success, whether or not anyone reads the stream."""
        with client.as_api_error():
            await self.channel.ended()

    async def settled(self) -> None:
        """Waits for the work that was given to `outlast_reader`, and raises its error."""
        if self._owed:
            await asyncio.shield(self._owed)

    def end_input(self, offset: int = 0) -> None:
        self.channel.end_input(offset)

    def close(self, *, for_good: bool) -> None:
        if self._owed and not self._owed.done():
            self._owed.add_done_callback(lambda _: self.close(for_good=for_good))
        elif hasattr(self, "channel") and self._finalizer.detach():
            self.channel.close(for_good=for_good)

    def outlast_reader(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs work to its end even if the reader leaves, so that leaving cannot skip a record."""
        self._owed = task = asyncio.create_task(work)
        _unfinished.add(task)
        task.add_done_callback(_forget)


async def run_action(action: Callable[..., T], actor: Actor, sandbox: Sandbox, *, needs: Needs) -> T:
    """Runs the action that returns a stream, in the cheapest place where it can delay nobody else."""
    call = partial(action, actor=actor, sandbox=sandbox)
    # A sandbox that is not running may have to be started.
    if needs == "host" or sandbox.state != State.RUNNING:
        return await in_own_thread(call)
    return await (in_thread(call) if needs == "database" else at_once_or_in_thread(call))


def stream_id(actor: Actor, sandbox: Sandbox, operation: str, idempotency_key: str) -> uuid.UUID:
    """The same request with the same key names the same stream, which nobody else can name."""
    asker = (actor.user.pk, actor.token_id)
    return (
        uuid.uuid5(sandbox.id, ascii((asker, operation, idempotency_key)))
        if idempotency_key
        else uuid.uuid4()
    )


def call_guest(sandbox: Sandbox, operation: str, *, data: bytes = b"", **options: Any) -> dict[str, Any]:
    """Makes one call to the agent, and returns its answer, which is not validated."""

    stream = SandboxStream(sandbox, operation, data=data, **options)

    async def call() -> dict[str, Any]:
        async with stream:
            return await stream.finished()

    return wait_for(call)


def wait_for(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """Lets a request's or a job's own thread use a stream. As in `call_host`, it holds no database connection."""
    if connection.in_atomic_block:
        raise RuntimeError("A host was called inside a transaction.")
    connection.close()
    return async_to_sync(work)()


def validated(model: type[M], answer: dict[str, Any]) -> M:
    try:
        return model.model_validate(answer)
    except ValidationError:
        raise ApiError("guest_error", "The sandbox gave an answer that makes no sense.") from None


def _forget(task: asyncio.Task[Any]) -> None:
    _unfinished.discard(task)
    if not task.cancelled() and (error := task.exception()) and not isinstance(error, ApiError):
        logger.error("A stream's record could not be written", exc_info=error)


def _close_soon(loop: asyncio.AbstractEventLoop, channel: HostStream) -> None:
    with contextlib.suppress(RuntimeError):
        loop.call_soon_threadsafe(lambda: channel.close(for_good=True))
