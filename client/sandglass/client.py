"""A login to one workspace, for asyncio, and the calls that concern no one sandbox."""

from collections.abc import AsyncGenerator
from decimal import Decimal

from sandglass.connection import segment
from sandglass.documents import (
    Balance,
    LedgerPage,
    Size,
    SshGateway,
    Statement,
    Usage,
)
from sandglass.workspace import WorkspaceCalls


class AsyncClient(WorkspaceCalls):
    """Whatever is not given comes from `SANDGLASS_URL`, `_TOKEN` and `_WORKSPACE`, or else the saved login."""

    async def sizes(self) -> list[Size]:
        answer = await self._call("GET", "/sandboxes", limit=1)
        return [Size(raw) for raw in answer["sizes"]]

    async def ssh_gateway(self) -> SshGateway:
        return SshGateway(await self._call("GET", "/ssh"))

    async def balance(self) -> Balance:
        return Balance(await self._call("GET", "/billing/balance"))

    async def usage(self, month: str | None = None, *, limit: int = 100) -> Usage:
        """A month is like "2027-03". Each breakdown has its `limit` dearest entries."""
        return Usage(await self._call("GET", "/billing/usage", month=month, limit=limit))

    async def statement(self, month: str) -> Statement:
        return Statement(await self._call("GET", f"/billing/statements/{segment(month)}"))

    async def statements(self) -> list[Statement]:
        answer = await self._call("GET", "/billing/statements")
        return [Statement(raw) for raw in answer["statements"]]

    async def ledger(self, *, cursor: str | None = None, limit: int = 100) -> LedgerPage:
        return LedgerPage(await self._call("GET", "/billing/ledger", cursor=cursor, limit=limit))

    async def set_budget(self, amount: Decimal | str | None) -> Balance:
        body = {"amount": None if amount is None else str(amount)}
        return Balance(await self._call("PUT", "/billing/budget", body))

    async def top_up(self, amount: Decimal | str) -> str:
        """Returns the address of the page on which to pay."""
        return str((await self._call("POST", "/billing/top-ups", {"amount": str(amount)}))["url"])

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
