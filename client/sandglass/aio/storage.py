"""Drives and snapshots, for asyncio."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from sandglass.aio.client import AsyncClient
from sandglass.base_schema import Schema
from sandglass.schemas import DriveFields, SnapshotFields
from sandglass.transport.connection import Connection, path_segment


class MountableDrive(DriveFields):
    def snapshot(self) -> str:
        """Returns a value for `mounts` that gives a read-only view, frozen at the moment of mounting."""
        return f"{self.id}:snapshot"


class AsyncStored(Schema):
    """What drives, snapshots and images have in common."""

    id: str
    _collection: ClassVar[str]

    def __init__(self, connection: Connection, raw: dict[str, Any]) -> None:
        super().__init__(raw)
        self._connection = connection

    @classmethod
    async def get(cls, id_or_name: str, *, client: AsyncClient | None = None) -> Self:
        connection = await AsyncClient.connection_of(client)
        return cls(connection, await connection.call("GET", f"/{cls._collection}/{path_segment(id_or_name)}"))

    @classmethod
    async def list(cls, *, client: AsyncClient | None = None) -> Sequence[Self]:
        """Newest first."""
        connection = await AsyncClient.connection_of(client)
        return [
            cls(connection, raw)
            for raw in (await connection.pages(f"/{cls._collection}", cls._collection))[cls._collection]
        ]

    async def refresh(self) -> None:
        self.raw.update(await self._connection.call("GET", f"/{self._collection}/{self.id}"))

    async def delete(self) -> None:
        """Deleting cannot be undone."""
        self.raw.update(await self._connection.call("DELETE", f"/{self._collection}/{self.id}"))


class AsyncDrive(AsyncStored, MountableDrive):
    _collection = "drives"

    @classmethod
    async def get_or_create(
        cls,
        name: str,
        *,
        size_gib: int | str | None = None,
        region: str | None = None,
        client: AsyncClient | None = None,
    ) -> Self:
        """Raises `Conflict` if the drive already exists with a different size or region."""
        connection = await AsyncClient.connection_of(client)
        return cls(
            connection,
            await connection.call("POST", "/drives", {"name": name, "size_gib": size_gib, "region": region}),
        )

    async def grow(self, size_gib: int | str) -> None:
        """The drive has its new size from the next start of a sandbox that writes to it."""
        self.raw.update(await self._connection.call("PATCH", f"/drives/{self.id}", {"size_gib": size_gib}))


class AsyncSnapshot(AsyncStored, SnapshotFields):
    _collection = "snapshots"
