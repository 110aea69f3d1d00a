"""Serves one visitor's connection, in the gateway process. Bodies and WebSockets stream in both directions."""

import asyncio
import contextlib
import logging
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from uuid import UUID

import h11

from common.callers import caller_of
from common.errors import ApiError
from common.threads import at_once_or_in_thread
from hypervisor.protocol.http_relay import Client, exchange, has_body, header
from hypervisor.protocol.wires import SocketWire, alongside, copy
from sandboxes.models import State
from sandboxes.previews import answers
from sandboxes.previews.addresses import LINK_PREFIX, Address, is_for_a_preview
from sandboxes.previews.guest import WINDOW, GuestServer, PortClosed
from sandboxes.previews.messages import PreviewEditor, PreviewRequest
from sandboxes.previews.sign_in import RETURN_PATH
from sandboxes.previews.visits import Visit, find_visit, record_request, wake
from workspaces.auth.actors import Actor
from workspaces.auth.revocation import Guard

logger = logging.getLogger(__name__)

IDLE_SECONDS = 75
# An open connection keeps its sandbox awake. This is also shorter than Node's own timeout.
GUEST_IDLE_SECONDS = 4
# This leaves a sandbox half of its streams for commands and terminals.
MAX_OPEN_REQUESTS = 1000

_open_requests = Counter[UUID]()


class PreviewConnection:
    """A proxy in front of the portal may send the portal's own requests on the same connection.

    `hand_back` then gets the socket, with that request unread.
    """

    def __init__(self, connection: socket.socket, hand_back: Callable[[socket.socket], None]) -> None:
        # The kernel would otherwise take megabytes for each slow reader.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, WINDOW)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._peer = connection.getpeername()[0]
        self._client = Client(SocketWire(connection))
        self._hand_back = hand_back
        self._guest: GuestServer | None = None
        self._visit: Visit | None = None

    async def serve(self) -> None:
        is_whole = False
        try:
            while request := await self._next_request():
                await self._serve(request)
                if not self._client.start_next():
                    await self._client.linger()
                    break
            is_whole = True
        except (OSError, ApiError, h11.ProtocolError):
            pass
        except Exception:
            logger.exception("A preview failed")
        finally:
            self._hang_up()
            self._client.wire.close(reset=not is_whole)

    async def _next_request(self) -> h11.Request | None:
        client, idle = self._client, asyncio.get_running_loop().call_later(GUEST_IDLE_SECONDS, self._hang_up)
        with contextlib.suppress(TimeoutError), contextlib.ExitStack() as stack:
            stack.callback(idle.cancel)
            async with asyncio.timeout(IDLE_SECONDS):
                if client.http.trailing_data[0] or is_for_a_preview(head := await client.wire.peek_head()):
                    return await client.next_request()
            if head:
                self._hand_back(client.wire.socket)
        return None

    async def _serve(self, raw: h11.Request) -> None:
        address = Address.of_host(header(raw.headers, b"host").decode("latin-1"))
        if not (address and raw.target.startswith((b"/", b"*"))):
            return await self._client.answer(421, b"That request is not for a preview.\n")

        caller = caller_of(self._peer, header(raw.headers, b"x-forwarded-for").decode("latin-1"))
        request, self._visit = PreviewRequest(raw, address, caller), None
        try:
            answer = await self._respond(request)
        except ApiError as error:
            self._hang_up()
            if not self._client.awaits_response:
                raise
            answer = answers.for_error(request, error, self._visit)
        return await self._client.answer(*answer) if answer else None

    async def _respond(self, request: PreviewRequest) -> answers.Answer | None:
        """Returns None once the guest has answered."""
        if request.target.partition(b"?")[0] == RETURN_PATH.encode():
            return answers.finish_sign_in(request)

        visit = await at_once_or_in_thread(_admit, request)
        if request.link_in_query and request.is_navigation:
            return answers.keep_link(request)
        await at_once_or_in_thread(record_request, visit, request.caller)
        self._visit = visit
        if visit.sandbox.state != State.RUNNING and visit.wakes_sandbox:
            await wake(visit)
            visit = await at_once_or_in_thread(_admit, request)
        if visit.sandbox.state != State.RUNNING:
            return answers.not_running(request, visit)

        with _counted(visit.sandbox.id), _guarded(request, visit):
            await self._pass_on(request, visit)
        return None

    async def _pass_on(self, request: PreviewRequest, visit: Visit) -> None:
        client, preview = self._client, visit.preview
        message = request.for_guest(keeps_host=preview.keeps_host)
        # A server may be closing a kept connection just now, so that serves only a request which can be repeated.
        can_repeat = message.method in (b"GET", b"HEAD") and not has_body(message)
        is_reused = bool(can_repeat and self._guest and self._guest.still_serves(preview))
        if not (is_reused and self._guest):
            self._hang_up()
            self._guest = GuestServer(preview)
            await self._guest.wire.stream.connect()

        guest = self._guest
        try:
            await exchange(client, guest, message, PreviewEditor(request, is_public=visit.is_public))
        except (h11.ProtocolError, ConnectionResetError, PortClosed) as error:
            if not client.awaits_response or client.http.their_state is h11.ERROR:
                raise
            if is_reused and not client.has_left:
                self._hang_up()
                return await self._pass_on(request, visit)
            if isinstance(error, PortClosed):
                raise
            cause = f"The server on port {preview.port} closed the connection, or does not speak plain HTTP."
            raise ApiError("guest_error", cause) from None

        if client.has_switched:
            await alongside(copy(guest.read_raw, client.wire), copy(client.read_raw, guest.wire))
        if not guest.start_next():
            self._hang_up()
        return None

    def _hang_up(self) -> None:
        if self._guest:
            self._guest.wire.close()
            self._guest = None


def _admit(request: PreviewRequest) -> Visit:
    if (link := request.link_in_query) and not (link.startswith(LINK_PREFIX) and link.isidentifier()):
        raise ApiError("unauthorized", "This link is not whole. Copy all of it, with nothing after it.")
    visit = find_visit(request.address, credential := request.credential, request.caller)
    if credential.is_cookie and not visit.is_public and request.is_from_another_origin:
        raise ApiError("forbidden", "A private preview answers only its own pages.")
    return visit


@contextlib.contextmanager
def _counted(sandbox_id: UUID) -> Iterator[None]:
    if _open_requests[sandbox_id] >= MAX_OPEN_REQUESTS:
        message = f"A sandbox's previews have at most {MAX_OPEN_REQUESTS:,} requests open at once."
        raise ApiError("rate_limited", message, retry_after=1)
    _open_requests[sandbox_id] += 1
    try:
        yield
    finally:
        _open_requests[sandbox_id] -= 1
        if not _open_requests[sandbox_id]:
            del _open_requests[sandbox_id]


@contextlib.contextmanager
def _guarded(request: PreviewRequest, visit: Visit) -> Iterator[None]:
    """Ends the connection when its visitor loses access."""
    task = asyncio.current_task()
    assert task

    def find() -> Actor:
        # A grant that replaces this one may end sooner.
        guard.until = _admit(request).ends_at
        # Admission is all that counts, whoever's role it rests on now.
        return visit.actor

    guard = Guard(visit.actor, find, lambda _: task.cancel())
    guard.until = visit.ends_at
    try:
        yield
    finally:
        guard.release()
