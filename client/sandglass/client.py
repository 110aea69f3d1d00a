"""A login to one workspace, for asyncio, and the calls that concern no one sandbox."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Self

from sandglass.connection import Connection
from sandglass.documents import Balance, Identity, Size, Workspace
from sandglass.login import Login, find_login

_shared: dict[tuple[asyncio.AbstractEventLoop, Login], tuple[Connection, AsyncGenerator[None, None]]] = {}


class AsyncClient:
    """Whatever is not given comes from `SANDGLASS_URL`, `_TOKEN` and `_WORKSPACE`, or else the saved login."""

    def __init__(
        self, url: str | None = None, token: str | None = None, workspace: str | None = None
    ) -> None:
        self.login = find_login(url, token, workspace)

    @classmethod
    async def connection_of(cls, client: Self | None) -> Connection:
        return await (client or cls()).connection()

    async def connection(self) -> Connection:
        """Clients with one login share their connections, which close with the event loop."""
        key = (asyncio.get_running_loop(), self.login)
        if key not in _shared:
            _shared[key] = (Connection(self.login), closer := _close_with_loop(key))
            await anext(closer)
        return _shared[key][0]

    async def whoami(self) -> Identity:
        return Identity(await (await self.connection()).call("GET", "/me"))

    async def workspaces(self) -> list[Workspace]:
        answer = await (await self.connection()).call("GET", "/workspaces")
        return [Workspace(raw) for raw in answer["workspaces"]]

    async def sizes(self) -> list[Size]:
        answer = await (await self.connection()).call("GET", "/sandboxes", limit=1)
        return [Size(raw) for raw in answer["sizes"]]

    async def balance(self) -> Balance:
        return Balance(await (await self.connection()).call("GET", "/billing/balance"))


async def _close_with_loop(key: tuple[asyncio.AbstractEventLoop, Login]) -> AsyncGenerator[None, None]:
    """A loop that shuts down finishes its asynchronous generators, which is the only notice that it gives."""
    try:
        yield
    finally:
        await _shared.pop(key)[0].close()
