"""A pull, an import or a build, for asyncio."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Any, Self

from sandglass.aio.client import AsyncClient
from sandglass.errors import SandglassError, error_from
from sandglass.schemas import ImageJobFields
from sandglass.transport.connection import Connection, Retries, path_segment
from sandglass.transport.stream import RESUME_SECONDS

WAIT_SECONDS = 10
PAUSE_SECONDS = 0.05

LogCallback = Callable[[str], object]


class AsyncImageJob(ImageJobFields):
    def __init__(self, connection: Connection, raw: dict[str, Any]) -> None:
        super().__init__(raw)
        self._connection = connection

    @classmethod
    async def get(cls, id: str, *, client: AsyncClient | None = None) -> Self:
        connection = await AsyncClient.connection_of(client)
        return cls(connection, await connection.call("GET", f"/image-jobs/{path_segment(id)}"))

    @classmethod
    async def list(cls, *, client: AsyncClient | None = None) -> Sequence[Self]:
        """Those of the last 30 days, newest first."""
        connection = await AsyncClient.connection_of(client)
        return [cls(connection, raw) for raw in (await connection.pages("/image-jobs", "jobs"))["jobs"]]

    async def log(self) -> AsyncGenerator[str, None]:
        """Yields the log from its start, until the job has ended. A job goes on while the portal restarts."""
        offset, retries = 0, Retries(RESUME_SECONDS)
        while True:
            try:
                page = await self._connection.call(
                    "GET", f"/image-jobs/{self.id}/log", offset=offset, wait=WAIT_SECONDS
                )
            except SandglassError as error:
                await retries.wait_or_raise(error)
                continue
            self.raw.update(page["job"])
            offset, retries = page["next_offset"], Retries(RESUME_SECONDS)
            yield page["text"]
            if not page["has_more"]:
                return
            await asyncio.sleep(PAUSE_SECONDS)

    async def wait(self, on_log: LogCallback | None = None) -> None:
        """Returns once the job has succeeded. Otherwise it raises the job's error."""
        async for text in self.log():
            if text and on_log:
                on_log(text)
        if self.state in ("failed", "cancelled"):
            raise error_from({"code": self.refusal or "image_error", "message": self.reason})

    async def cancel(self) -> None:
        self.raw.update(await self._connection.call("POST", f"/image-jobs/{self.id}/cancel"))
