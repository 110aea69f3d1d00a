"""The asyncio client, with the calls for sizes, workspace policy, repositories and billing."""

from collections.abc import AsyncGenerator, Sequence
from datetime import date
from decimal import Decimal

from sandglass.aio.workspace import WorkspaceCalls
from sandglass.schemas import (
    Balance,
    LedgerPage,
    Prices,
    Repository,
    Size,
    SshGateway,
    Statement,
    Usage,
    WorkspacePolicy,
)
from sandglass.transport.connection import path_segment


class AsyncClient(WorkspaceCalls):
    """Missing arguments come from `SANDGLASS_URL`, `_TOKEN` and `_WORKSPACE`, or else from the saved login."""

    async def sizes(self) -> list[Size]:
        response = await self._call("GET", "/sandboxes", limit=1)
        return [Size(raw) for raw in response["sizes"]]

    async def ssh_gateway(self) -> SshGateway:
        return SshGateway(await self._call("GET", "/ssh"))

    async def rules(self) -> WorkspacePolicy:
        return WorkspacePolicy(await self._call("GET", "/workspace/rules"))

    async def set_default_network(
        self, mode: str | None = None, *, allow: Sequence[str] = (), enforced: bool = False
    ) -> WorkspacePolicy:
        body = {
            "mode": mode,
            "allow": [allow] if isinstance(allow, str) else list(allow),
            "enforced": enforced,
        }
        return WorkspacePolicy(await self._call("PUT", "/workspace/network", body))

    async def repositories(self) -> list[Repository]:
        return [Repository(raw) for raw in await self._all("repositories")]

    async def repository(self, url: str) -> Repository:
        return Repository(await self._call("GET", "/repository", url=url))

    async def add_repository(
        self,
        url: str,
        *,
        token: str = "",
        username: str = "",
        app_id: str = "",
        private_key: str = "",
        writable: bool = False,
        workflows: bool = False,
        forge: str | None = None,
    ) -> Repository:
        """Registers a repository with a token, or with a GitHub App's id and private key.

        Registering the same URL again replaces the credential. `workflows` lets a GitHub App push changes to
        `.github/workflows`.
        """
        credential = {"token": token, "username": username, "app_id": app_id, "private_key": private_key}
        body = {"url": url, "writable": writable, "forge": forge, **credential}
        if workflows:
            body["workflows"] = True
        return Repository(await self._call("POST", "/repositories", body))

    async def remove_repository(self, repository_id: str) -> Repository:
        return Repository(await self._call("DELETE", f"/repositories/{path_segment(repository_id)}"))

    async def comment(self, repo: str, pull_request: int, markdown: str) -> str:
        """Posts or replaces Sandglass's comment on a pull request, and returns the comment's URL."""
        body = {"repo": repo, "pull_request": pull_request, "body": markdown}
        return str((await self._call("PUT", "/comment", body))["url"])

    async def prices(self) -> Prices:
        return Prices(await self._call("GET", "/billing/prices"))

    async def balance(self) -> Balance:
        return Balance(await self._call("GET", "/billing/balance"))

    async def usage(self, month: str | None = None, *, limit: int = 100) -> Usage:
        """`month` is like "2027-03". Each breakdown lists its `limit` most expensive entries."""
        return Usage(await self._call("GET", "/billing/usage", month=month, limit=limit))

    async def statement(self, month: str) -> Statement:
        return Statement(await self._call("GET", f"/billing/statements/{path_segment(month)}"))

    async def statements(self) -> list[Statement]:
        response = await self._call("GET", "/billing/statements")
        return [Statement(raw) for raw in response["statements"]]

    async def ledger(self, *, cursor: str | None = None, limit: int = 100) -> LedgerPage:
        return LedgerPage(await self._call("GET", "/billing/ledger", cursor=cursor, limit=limit))

    async def set_budget(self, amount: Decimal | str | None) -> Balance:
        body = {"amount": None if amount is None else str(amount)}
        return Balance(await self._call("PUT", "/billing/budget", body))

    async def top_up(self, amount: Decimal | str) -> str:
        """Returns the URL of the payment page."""
        return str((await self._call("POST", "/billing/top-ups", {"amount": str(amount)}))["url"])

    async def export(
        self,
        format: str = "csv",
        *,
        month: str | None = None,
        first: str | date | None = None,
        last: str | date | None = None,
        by: str | None = None,
        key: str | None = None,
    ) -> AsyncGenerator[bytes, None]:
        """Exports usage as `csv`, `json` or `focus`, for a month or from the day `first` to the day `last`.

        `by` and `key` keep only the rows behind one total, such as `by="label", key="team=web"`.
        """
        query = {"format": format, "month": month, "from": first, "to": last, "by": by, "key": key}
        async for chunk in (await self.connection()).download("/billing/export", **query):
            yield chunk
