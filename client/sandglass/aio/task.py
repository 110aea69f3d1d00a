"""A task, for asyncio."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Mapping, Sequence
from decimal import Decimal
from typing import Any, Self, TypedDict, Unpack

from sandglass.aio.client import AsyncClient
from sandglass.aio.command import AsyncCommand
from sandglass.errors import NotFound, SandglassError
from sandglass.schemas import ImageFields, SnapshotFields, TaskFields
from sandglass.transport.connection import Connection, Retries, path_segment
from sandglass.transport.stream import RESUME_SECONDS, Gap, Output
from sandglass.values import Duration, to_request_body

POLL_SECONDS = 0.5


class TaskOptions(TypedDict, total=False):
    base: str | None
    branch: str | None
    name: str | None
    title: str | None
    prompt: str | None
    pull_request: bool | None
    time_limit: Duration | None
    spend_limit: Decimal | str | None
    env: Mapping[str, str] | None
    # The names of workspace secrets.
    secrets: Sequence[str] | None
    labels: Mapping[str, str] | None
    size: str | None
    snapshot: SnapshotFields | str | None
    image: ImageFields | str | None
    docker: bool | None
    network: str | None
    allow: Sequence[str] | None


class AsyncTask(TaskFields):
    def __init__(self, connection: Connection, raw: dict[str, Any]) -> None:
        super().__init__(raw)
        self._connection = connection

    @classmethod
    async def create(
        cls, repo: str, command: str, *, client: AsyncClient | None = None, **options: Unpack[TaskOptions]
    ) -> Self:
        """Starts a task and returns at once. The task keeps running if this program ends."""
        connection = await AsyncClient.connection_of(client)
        body = {"repo": repo, "command": command, **to_request_body(options)}
        return cls(connection, await connection.call("POST", "/tasks", body))

    @classmethod
    async def get(cls, id_or_name: str, *, client: AsyncClient | None = None) -> Self:
        connection = await AsyncClient.connection_of(client)
        return cls(connection, await connection.call("GET", f"/tasks/{path_segment(id_or_name)}"))

    @classmethod
    async def list(cls, *, client: AsyncClient | None = None) -> Sequence[Self]:
        """Newest first."""
        connection = await AsyncClient.connection_of(client)
        return [cls(connection, raw) for raw in (await connection.pages("/tasks", "tasks"))["tasks"]]

    async def refresh(self) -> None:
        self.raw.update(await self._connection.call("GET", f"/tasks/{self.id}"))

    async def cancel(self) -> None:
        """The changes so far are still pushed. `wait` returns once the push is done."""
        self.raw.update(await self._connection.call("POST", f"/tasks/{self.id}/cancel"))

    async def wait(self) -> Self:
        while not self.ended_at:
            await self._poll()
        return self

    async def patch(self) -> bytes:
        return b"".join([chunk async for chunk in self._connection.download(f"/tasks/{self.id}/patch")])

    async def output(self, *, follow: bool = True) -> AsyncGenerator[Output | Gap, None]:
        """Yields the task's output. Once the task has ended, both streams come as `stdout`."""
        while follow and not (self.command_id or self.ended_at):
            await self._poll()

        seen = 0
        if follow and not self.ended_at:
            live = AsyncCommand(self._connection, {"id": self.command_id, "sandbox_id": self.sandbox_id})
            # If the sandbox is deleted before this reader has caught up, the stored log has the rest.
            with contextlib.suppress(NotFound):
                async with contextlib.aclosing(live.output()) as events:
                    async for event in events:
                        seen += event.missing_bytes if isinstance(event, Gap) else len(event.data)
                        yield event
                return

        async for chunk in self._connection.download(f"/tasks/{self.id}/log"):
            if len(chunk) > seen:
                yield Output("stdout", chunk[seen:])
            seen = max(seen - len(chunk), 0)

    async def _poll(self) -> None:
        """Retries during an outage, since a task keeps running while the portal restarts."""
        await asyncio.sleep(POLL_SECONDS)
        retries = Retries(RESUME_SECONDS)
        while True:
            try:
                return await self.refresh()
            except SandglassError as error:
                await retries.wait_or_raise(error)
