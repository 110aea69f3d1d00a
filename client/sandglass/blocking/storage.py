"""Drives and snapshots, for blocking code."""

from collections.abc import Sequence
from typing import ClassVar, Self

from sandglass.aio.storage import AsyncDrive, AsyncSnapshot, AsyncStored
from sandglass.blocking.bridge import blocking, run
from sandglass.blocking.client import Client, core_of
from sandglass.schemas import DriveFields, SnapshotFields, StoredFields


class Stored(StoredFields):
    _mirrors: ClassVar[type[AsyncStored]]

    def __init__(self, core: AsyncStored) -> None:
        super().__init__(core.raw)
        self._core = core

    @classmethod
    def get(cls, id_or_name: str, *, client: Client | None = None) -> Self:
        return cls(run(cls._mirrors.get(id_or_name, client=core_of(client))))

    @classmethod
    def list(cls, *, client: Client | None = None) -> Sequence[Self]:
        """Newest first."""
        return [cls(core) for core in run(cls._mirrors.list(client=core_of(client)))]

    refresh = blocking(AsyncStored.refresh)
    delete = blocking(AsyncStored.delete)


class Drive(Stored, DriveFields):
    _mirrors = AsyncDrive

    @classmethod
    def get_or_create(
        cls,
        name: str,
        *,
        size_gib: int | str | None = None,
        region: str | None = None,
        client: Client | None = None,
    ) -> Self:
        """It raises `Conflict` if the drive exists with another size or region than you name."""
        return cls(
            run(AsyncDrive.get_or_create(name, size_gib=size_gib, region=region, client=core_of(client)))
        )


class Snapshot(Stored, SnapshotFields):
    _mirrors = AsyncSnapshot
