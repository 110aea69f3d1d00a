"""What all WebSockets share: authentication, and closing when the caller loses access."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import parse_qs, urlsplit

import redis
from autobahn.exception import Disconnected
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.http import parse_cookie

from common.bounded_json import parse_json
from common.errors import ApiError
from common.notifications import group_of
from common.threads import at_once_or_in_thread
from workspaces.auth.actors import Actor, find_actor, limit_requests
from workspaces.auth.authentication import authenticate, user_of_session
from workspaces.auth.revocation import Guard

logger = logging.getLogger(__name__)

REFUSED = 4000
REJOIN_SECONDS = 300


def parse_message(text: str) -> dict[str, Any]:
    try:
        payload = parse_json(text)
    except ValueError:
        payload = None
    if not isinstance(payload, dict):
        raise ApiError("invalid", "A text message must be a JSON object with a `type`.")
    return payload


class WorkspaceSocket(AsyncWebsocketConsumer):
    channel_layer_alias = "none"
    _guard: Guard | None = None

    @property
    def is_from_a_browser(self) -> bool:
        return bool(self._header("cookie")) and not self._header("authorization")

    async def dispatch(self, message: dict[str, Any]) -> None:
        # The base class switches to the shared thread before every message, to close old database connections. Our
        # sockets never leave a connection open.
        await getattr(self, message["type"].replace(".", "_"))(message)

    async def connect(self) -> None:
        if self._is_from_another_site():
            await self.close()
            return

        await self.accept()
        try:
            await self.opened(await self.admit())
        except ApiError as error:
            await self.send_error(error)
            await self.close(REFUSED)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        await self._reporting(self.received(text_data if text_data is not None else bytes_data or b""))

    async def disconnect(self, code: int) -> None:
        self.release_guard()
        await self.closed()

    async def opened(self, actor: Actor) -> None:
        """Called once the caller is authenticated."""

    async def received(self, message: str | bytes) -> None:
        """Handles a message. An `ApiError` raised here is sent to the client, and the socket stays open."""

    async def closed(self) -> None:
        """Releases whatever the socket holds."""

    async def revoked(self, error: ApiError) -> None:
        await self.closed()
        await self.send_error(error)
        await self.close(REFUSED)

    def guard(self, actor: Actor, find: Callable[[], Actor]) -> None:
        """Until `release_guard`, calls `revoked` if `find` raises an error or the actor's role loses an ability."""

        def on_loss(error: ApiError) -> None:
            self._ending = self.in_background(self.revoked(error))

        self.release_guard()
        self._guard = Guard(actor, find, on_loss)

    def release_guard(self) -> None:
        if self._guard:
            self._guard.release()

    async def admit(self) -> Actor:
        """Authenticates the caller and counts one request against the rate limit. Call it for each client request."""
        actor = await at_once_or_in_thread(self.find_actor)
        await at_once_or_in_thread(limit_requests, actor)
        return actor

    def in_background(self, work: Awaitable[None]) -> asyncio.Task[None]:
        return asyncio.create_task(self._reporting(work))

    def find_actor(self) -> Actor:
        """Looks the actor up on every call, since a socket can outlive a token, a session or a role."""
        query = parse_qs(self.scope["query_string"].decode())
        workspace = self._header("sandglass-workspace") or query.get("workspace", [""])[0]
        address = self.scope["client"][0] if self.scope.get("client") else None

        if not self.is_from_a_browser:
            return authenticate(self._header("authorization"), workspace, address)
        if signed_in := user_of_session(
            parse_cookie(self._header("cookie")).get(settings.SESSION_COOKIE_NAME)
        ):
            return find_actor(signed_in[0], workspace, address=address, proofs=signed_in[1])
        raise ApiError("unauthorized", "You are signed out. Reload the page, and sign in again.")

    async def send_json(self, payload: dict[str, Any]) -> None:
        await self.send(text_data=json.dumps(payload))

    async def send(
        self, text_data: str | None = None, bytes_data: bytes | None = None, close: bool = False
    ) -> None:
        # Daphne raises if the client has begun to close. The consumer gets the disconnect message next.
        with contextlib.suppress(Disconnected):
            await super().send(text_data, bytes_data, close)

    async def send_error(self, error: ApiError) -> None:
        wait = {"retry_after": error.retry_after} if error.retry_after else {}
        await self.send_json({"type": "error", **error.as_json(), **wait})

    async def _reporting(self, work: Awaitable[None]) -> None:
        try:
            await work
        except ApiError as error:
            await self.send_error(error)
        except Exception:
            logger.exception("A socket failed")
            await self.send_error(ApiError("internal", "Sandglass failed, and its log says why."))

    def _is_from_another_site(self) -> bool:
        """Only cookie logins need this check: a browser sends cookies from any site, but never adds a token."""
        if not self.is_from_a_browser:
            return False
        origin = self._header("origin")
        return origin != settings.PUBLIC_URL and urlsplit(origin).netloc != self._header("host")

    def _header(self, name: str) -> str:
        return str(dict(self.scope["headers"]).get(name.encode(), b"").decode("latin-1"))


class ChangeSocket(WorkspaceSocket):
    channel_layer_alias = "default"
    _rejoining: asyncio.Task[None] | None = None

    async def opened(self, actor: Actor) -> None:
        self.guard(actor, self.find_actor)
        self.groups = [group_of(actor.workspace.id)]
        await self._join()
        self._rejoining = self.in_background(self._keep_joining())

    async def closed(self) -> None:
        if self._rejoining:
            self._rejoining.cancel()

    async def _join(self) -> None:
        await self.channel_layer.group_add(self.groups[0], self.channel_name)
        # The page may have missed changes while it was not in the group.
        await self.changed({})

    async def _keep_joining(self) -> None:
        """The channel layer drops a group's members after a day, and a restart of Redis drops them all."""
        while True:
            await asyncio.sleep(REJOIN_SECONDS)
            with contextlib.suppress(redis.RedisError):
                await self._join()

    async def changed(self, event: dict[str, Any]) -> None:
        await self.send_json({"type": "changed"})


class NoSuchSocket(WorkspaceSocket):
    async def connect(self) -> None:
        await self.close()
