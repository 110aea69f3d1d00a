"""What every WebSocket has in common: who is calling, and a way to the database that blocks no one."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any, ParamSpec, TypeVar
from urllib.parse import parse_qs, urlsplit

from asgiref.sync import sync_to_async
from autobahn.exception import Disconnected
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.db import OperationalError, connection
from django.http import HttpRequest, parse_cookie

from workspaces.actors import Actor, find_actor
from workspaces.credentials import authenticate
from workspaces.models import User
from workspaces.nudges import group_of
from workspaces.refusals import Refusal

logger = logging.getLogger(__name__)

REFUSED = 4000

P = ParamSpec("P")
T = TypeVar("T")

# Channels would run all of this on one shared thread, where one slow host would hold up every socket.
_threads = ThreadPoolExecutor(max_workers=64, thread_name_prefix="socket")


async def in_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Gives the database connection back to the pool afterwards, so an open socket holds none."""

    def call() -> T:
        try:
            return function(*args, **kwargs)
        except OperationalError as error:
            logger.error("The database failed: %s", error)
            raise Refusal("unavailable", "The database is not answering. Try again shortly.") from error
        finally:
            connection.close()

    return await sync_to_async(call, thread_sensitive=False, executor=_threads)()


def parse_message(text: str) -> dict[str, Any]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise Refusal("invalid", "A text message must be a JSON object with a `type`.")
    return document


class WorkspaceSocket(AsyncWebsocketConsumer):
    channel_layer_alias = "none"

    async def dispatch(self, message: dict[str, Any]) -> None:
        # The base class visits the shared thread before every message, to tidy connections that we never
        # leave.
        await getattr(self, message["type"].replace(".", "_"))(message)

    async def connect(self) -> None:
        if self._is_from_another_site():
            await self.close()
            return

        await self.accept()
        try:
            await self.opened(await in_thread(self.find_actor))
        except Refusal as refusal:
            await self.send_refusal(refusal)
            await self.close(REFUSED)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        await self._reporting(self.received(text_data if text_data is not None else bytes_data or b""))

    async def disconnect(self, code: int) -> None:
        await self.closed()

    async def opened(self, actor: Actor) -> None:
        """Called once the caller is known."""

    async def received(self, message: str | bytes) -> None:
        """A refusal raised here goes to the client, and the socket stays open."""

    async def closed(self) -> None:
        """Lets go of whatever the socket holds."""

    def in_background(self, work: Awaitable[None]) -> asyncio.Task[None]:
        return asyncio.create_task(self._reporting(work))

    def find_actor(self) -> Actor:
        """Looks afresh each time, since a socket can outlive a token, a session or a role."""
        query = parse_qs(self.scope["query_string"].decode())
        workspace = self._header("sandglass-workspace") or query.get("workspace", [""])[0]
        address = self.scope["client"][0] if self.scope.get("client") else None

        if not self._header("authorization") and (user := self._session_user()):
            return find_actor(user, workspace, address=address)
        token = authenticate(self._header("authorization"))
        return find_actor(token.user, workspace, token=token, address=address)

    async def send_document(self, document: dict[str, Any]) -> None:
        await self.send(text_data=json.dumps(document))

    async def send(
        self, text_data: str | None = None, bytes_data: bytes | None = None, close: bool = False
    ) -> None:
        # Daphne raises if the client has begun to close. The consumer hears of that next.
        with contextlib.suppress(Disconnected):
            await super().send(text_data, bytes_data, close)

    async def send_refusal(self, refusal: Refusal) -> None:
        await self.send_document({"type": "error", **refusal.as_document()})

    async def _reporting(self, work: Awaitable[None]) -> None:
        try:
            await work
        except Refusal as refusal:
            await self.send_refusal(refusal)
        except Exception:
            logger.exception("A socket failed")
            await self.send_refusal(Refusal("internal", "Sandglass failed, and its log says why."))

    def _is_from_another_site(self) -> bool:
        """A browser sends our cookies from any site, but only a token's holder can send the token."""
        if self._header("authorization") or not self._header("cookie"):
            return False
        origin = self._header("origin")
        return origin != settings.PUBLIC_URL and urlsplit(origin).netloc != self._header("host")

    def _session_user(self) -> User | None:
        key = parse_cookie(self._header("cookie")).get(settings.SESSION_COOKIE_NAME)
        request = HttpRequest()
        request.session = import_module(settings.SESSION_ENGINE).SessionStore(key)
        user = get_user(request)
        return user if isinstance(user, User) else None

    def _header(self, name: str) -> str:
        return str(dict(self.scope["headers"]).get(name.encode(), b"").decode("latin-1"))


class NudgeSocket(WorkspaceSocket):
    channel_layer_alias = "default"

    async def opened(self, actor: Actor) -> None:
        self.groups = [group_of(actor.workspace.id)]
        await self.channel_layer.group_add(self.groups[0], self.channel_name)
        # Whatever changed before the page was listening.
        await self.changed({})

    async def changed(self, event: dict[str, Any]) -> None:
        await self.send_document({"type": "changed"})


class NoSuchSocket(WorkspaceSocket):
    async def connect(self) -> None:
        await self.close()
