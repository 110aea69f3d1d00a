"""A login to one workspace, for asyncio, and the calls that concern no one sandbox."""

import asyncio
from collections.abc import AsyncGenerator
from decimal import Decimal
from typing import Self

from sandglass.connection import Connection, segment
from sandglass.documents import (
    Balance,
    Identity,
    LedgerPage,
    Size,
    SshGateway,
    SshKey,
    Statement,
    Usage,
    Workspace,
)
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

    async def ssh_gateway(self) -> SshGateway:
        return SshGateway(await (await self.connection()).call("GET", "/ssh"))

    async def ssh_keys(self) -> list[SshKey]:
        return [SshKey(raw) for raw in (await (await self.connection()).call("GET", "/ssh-keys"))["ssh_keys"]]

    async def add_ssh_key(self, public_key: str) -> SshKey:
        return SshKey(await (await self.connection()).call("POST", "/ssh-keys", {"public_key": public_key}))

    async def remove_ssh_key(self, key_id: str) -> SshKey:
        return SshKey(await (await self.connection()).call("DELETE", f"/ssh-keys/{segment(key_id)}"))

    async def balance(self) -> Balance:
        return Balance(await (await self.connection()).call("GET", "/billing/balance"))

    async def usage(self, month: str | None = None, *, limit: int = 100) -> Usage:
        """A month is like "2027-03". Each breakdown has its `limit` dearest entries."""
        return Usage(await (await self.connection()).call("GET", "/billing/usage", month=month, limit=limit))

    async def statement(self, month: str) -> Statement:
        return Statement(await (await self.connection()).call("GET", f"/billing/statements/{segment(month)}"))

    async def statements(self) -> list[Statement]:
        answer = await (await self.connection()).call("GET", "/billing/statements")
        return [Statement(raw) for raw in answer["statements"]]

    async def ledger(self, *, cursor: str | None = None, limit: int = 100) -> LedgerPage:
        return LedgerPage(
            await (await self.connection()).call("GET", "/billing/ledger", cursor=cursor, limit=limit)
        )

    async def set_budget(self, amount: Decimal | str | None) -> Balance:
        body = {"amount": None if amount is None else str(amount)}
        return Balance(await (await self.connection()).call("PUT", "/billing/budget", body))

    async def top_up(self, amount: Decimal | str) -> str:
        """Returns the address of the page on which to pay."""
        return str(
            (await (await self.connection()).call("POST", "/billing/top-ups", {"amount": str(amount)}))["url"]
        )

    async def export(
        self,
        format: str = "csv",
        *,
        month: str | None = None,
        first: str | None = None,
        last: str | None = None,
    ) -> AsyncGenerator[bytes, None]:
        """Usage as `csv`, `json` or `focus`, for a month or from the day `first` to the day `last`."""
        query = {"format": format, "month": month, "from": first, "to": last}
        async for piece in (await self.connection()).download("/billing/export", **query):
            yield piece


async def _close_with_loop(key: tuple[asyncio.AbstractEventLoop, Login]) -> AsyncGenerator[None, None]:
    """A loop that shuts down finishes its asynchronous generators, which is the only notice that it gives."""
    try:
        yield
    finally:
        await _shared.pop(key)[0].close()
