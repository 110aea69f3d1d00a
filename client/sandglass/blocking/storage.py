"""Drives and snapshots, for blocking code."""

from collections.abc import Sequence
from typing import ClassVar, Self

from sandglass.aio.storage import AsyncDrive, AsyncSnapshot, AsyncStored, MountableDrive
from sandglass.base_schema import Schema
from sandglass.blocking.bridge import blocking, run
from sandglass.blocking.client import Client, async_client_of
from sandglass.schemas import SnapshotFields


class Stored(Schema):
    """What drives, snapshots and images have in common."""

    _async_class: ClassVar[type[AsyncStored]]

    def __init__(self, inner: AsyncStored) -> None:
        super().__init__(inner.raw)
        self._async = inner

    @classmethod
    def get(cls, id_or_name: str, *, client: Client | None = None) -> Self:
        return cls(run(cls._async_class.get(id_or_name, client=async_client_of(client))))

    @classmethod
    def list(cls, *, client: Client | None = None) -> Sequence[Self]:
        """Newest first."""
        return [cls(inner) for inner in run(cls._async_class.list(client=async_client_of(client)))]

    refresh = blocking(AsyncStored.refresh)
    delete = blocking(AsyncStored.delete)


class Drive(Stored, MountableDrive):
    _async_class = AsyncDrive

    grow = blocking(AsyncDrive.grow)

    @classmethod
    def get_or_create(
        cls,
        name: str,
        *,
        size_gib: int | str | None = None,
        region: str | None = None,
        client: Client | None = None,
    ) -> Self:
        """Raises `Conflict` if the drive already exists with a different size or region."""
        return cls(
            run(
                AsyncDrive.get_or_create(
                    name, size_gib=size_gib, region=region, client=async_client_of(client)
                )
            )
        )


class Snapshot(Stored, SnapshotFields):
    _async_class = AsyncSnapshot
