"""The client's calls about money: prices, credit, usage, budgets and statements."""

from collections.abc import AsyncGenerator, Sequence
from datetime import date
from decimal import Decimal

from sandglass.aio.session import Session
from sandglass.schemas import Balance, Budget, Company, LedgerPage, Prices, Spending, Statement, Usage
from sandglass.transport.connection import path_segment
from sandglass.values import to_request_body


class BillingCalls(Session):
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

    async def spending(
        self,
        *,
        by: str = "size",
        month: str | None = None,
        first: str | date | None = None,
        last: str | date | None = None,
    ) -> Spending:
        """Splits a range's spending by `size`, `person` or `label:NAME`, and compares it with the period before."""
        return Spending(
            await self._call("GET", "/billing/spending", by=by, month=month, **{"from": first, "to": last})
        )

    async def statement_pdf(self, month: str) -> bytes:
        chunks = (await self.connection()).download(f"/billing/statements/{path_segment(month)}/pdf")
        return b"".join([chunk async for chunk in chunks])

    async def company(self) -> Company:
        return Company(await self._call("GET", "/billing/company"))

    async def set_company(
        self,
        *,
        name: str | None = None,
        address: str | None = None,
        tax_id: str | None = None,
        reference: str | None = None,
        emails: Sequence[str] | None = None,
    ) -> Company:
        """Sets whom statements are addressed and emailed to. None leaves a detail as it is."""
        listed = [emails] if isinstance(emails, str) else emails
        body = {"name": name, "address": address, "tax_id": tax_id, "reference": reference, "emails": listed}
        return Company(await self._call("PATCH", "/billing/company", to_request_body(body)))

    async def budgets(self) -> list[Budget]:
        """Lists the budgets of labels and people. The workspace's own is in `balance`."""
        return [Budget(raw) for raw in (await self._call("GET", "/billing/budgets"))["budgets"]]

    async def set_budget(
        self, amount: Decimal | str | None, *, label: str | None = None, person: str | None = None
    ) -> Balance:
        """Sets the monthly budget of the workspace, of a label like "team=web", or of a person. None removes it."""
        whose = to_request_body({"label": label, "person": person})
        body = {"amount": None if amount is None else str(amount), **whose}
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
