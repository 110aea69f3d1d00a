"""A login, and the connections that all of its clients share."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any, Self

from sandglass.login import Login, find_login
from sandglass.transport.connection import Connection

_shared: dict[tuple[asyncio.AbstractEventLoop, Login], tuple[Connection, AsyncGenerator[None, None]]] = {}


class Session:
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

    async def _call(self, method: str, path: str, body: Any = None, /, **query: Any) -> Any:
        return await (await self.connection()).call(method, path, body, **query)

    async def _all(self, collection: str) -> list[dict[str, Any]]:
        return list((await (await self.connection()).pages(f"/{collection}", collection))[collection])


async def _close_with_loop(key: tuple[asyncio.AbstractEventLoop, Login]) -> AsyncGenerator[None, None]:
    """A loop that shuts down finishes its asynchronous generators, which is the only hook that it offers."""
    try:
        yield
    finally:
        await _shared.pop(key)[0].close()
