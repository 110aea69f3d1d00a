"""The routes for drives and snapshots."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from ninja import Router, Status
from pydantic import BaseModel, Field, StrictInt

from billing.metering import meters
from billing.money import to_text
from common.paging import DEFAULT_LIMIT, page_of
from sandboxes.access import find_sandbox
from sandboxes.drives.actions import delete_drive, get_or_create_drive
from sandboxes.drives.overview import overview_of
from sandboxes.models import Drive, Snapshot, Stored
from sandboxes.snapshots.actions import delete_snapshot, save_snapshot
from sandboxes.storage.access import find_drive, find_snapshot, visible_drives, visible_snapshots
from workspaces.web.api import ApiRequest, Body, IdempotencyKey, Limit

router = Router(tags=["Drives and snapshots"])


class StoredDocument(BaseModel):
    id: UUID
    name: str
    region: str
    used_bytes: int
    creator: str
    created_at: datetime
    last_used_at: datetime | None
    cost: str = Field(description="All that it has been charged. Storage is charged each hour.")


class DriveDocument(StoredDocument):
    size_gib: int
    initialized: bool
    holder: str | None = Field(description="The sandbox that is writing to it.")
    waiting: list[str] = Field(description="The sandboxes in its queue, the next one first.")
    readers: list[str]
    mounted_by: list[str] = Field(description="The sandboxes that mount it, running or not.")

    @classmethod
    def of(cls, drives: Sequence[Drive]) -> list["DriveDocument"]:
        return [
            cls(
                **_common(each.drive, each.cost),
                region=each.drive.region,
                size_gib=each.drive.size_gib,
                initialized=each.drive.is_initialized,
                holder=each.holder.name if each.holder else None,
                waiting=[sandbox.name for sandbox in each.waiting],
                readers=[sandbox.name for sandbox in each.readers],
                mounted_by=each.mounted_by,
            )
            for each in overview_of(drives)
        ]


class SnapshotDocument(StoredDocument):
    source: str
    size: str
    disk_gib: int
    setup_seconds: float = Field(description="What it took to get the source that far.")
    start_seconds: float | None = Field(description="What the latest start from it took.")

    @classmethod
    def of(cls, snapshots: Sequence[Snapshot]) -> list["SnapshotDocument"]:
        charged = meters.charged_for(snapshot.id for snapshot in snapshots)
        return [
            cls(
                **_common(snapshot, sum(charged[snapshot.id].values())),
                **{name: getattr(snapshot, name) for name in ("disk_gib", "setup_seconds", "start_seconds")},
                region=snapshot.host.region if snapshot.host else "",
                source=snapshot.source.name,
                size=snapshot.size.name,
            )
            for snapshot in snapshots
        ]


class DriveList(BaseModel):
    drives: list[DriveDocument]
    next_cursor: str | None


class SnapshotList(BaseModel):
    snapshots: list[SnapshotDocument]
    next_cursor: str | None


class NewDrive(Body):
    name: str
    size_gib: StrictInt | str | None = Field(
        None, description="The most that it can hold. The default is 20."
    )
    region: str | None = None


class NewSnapshot(Body):
    name: str


@router.get("/drives", response=DriveList, summary="List drives, newest first")
def list_drives(request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT) -> DriveList:
    page = page_of(visible_drives(request.auth), cursor, limit)
    return DriveList(drives=DriveDocument.of(page.rows), next_cursor=page.next_cursor)


@router.post("/drives", response={200: DriveDocument, 201: DriveDocument}, summary="Get or create a drive")
def create_drive(request: ApiRequest, payload: NewDrive) -> Status[DriveDocument]:
    """It is a `conflict` if the drive exists with another size or region than you name."""
    drive, is_new = get_or_create_drive(actor=request.auth, **dict(payload))
    return Status(201 if is_new else 200, DriveDocument.of([drive])[0])


@router.get("/drives/{drive}", response=DriveDocument, summary="Show a drive, by id or name")
def show_drive(request: ApiRequest, drive: str) -> DriveDocument:
    return DriveDocument.of([find_drive(request.auth, drive)])[0]


@router.delete("/drives/{drive}", response=DriveDocument, summary="Delete a drive and its files, for good")
def remove_drive(request: ApiRequest, drive: str) -> DriveDocument:
    return DriveDocument.of([delete_drive(actor=request.auth, drive=find_drive(request.auth, drive))])[0]


@router.post(
    "/sandboxes/{sandbox}/snapshots", response={201: SnapshotDocument}, summary="Save a sandbox's disk"
)
def create_snapshot(
    request: ApiRequest, sandbox: str, payload: NewSnapshot, key: IdempotencyKey = ""
) -> Status[SnapshotDocument]:
    snapshot = save_snapshot(
        actor=request.auth,
        sandbox=find_sandbox(request.auth, sandbox),
        name=payload.name,
        idempotency_key=key,
    )
    return Status(201, SnapshotDocument.of([snapshot])[0])


@router.get("/snapshots", response=SnapshotList, summary="List snapshots, newest first")
def list_snapshots(
    request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT
) -> SnapshotList:
    page = page_of(visible_snapshots(request.auth), cursor, limit)
    return SnapshotList(snapshots=SnapshotDocument.of(page.rows), next_cursor=page.next_cursor)


@router.get("/snapshots/{snapshot}", response=SnapshotDocument, summary="Show a snapshot, by id or name")
def show_snapshot(request: ApiRequest, snapshot: str) -> SnapshotDocument:
    return SnapshotDocument.of([find_snapshot(request.auth, snapshot)])[0]


@router.delete("/snapshots/{snapshot}", response=SnapshotDocument, summary="Delete a snapshot")
def remove_snapshot(request: ApiRequest, snapshot: str) -> SnapshotDocument:
    return SnapshotDocument.of(
        [delete_snapshot(actor=request.auth, snapshot=find_snapshot(request.auth, snapshot))]
    )[0]


def _common(stored: Stored, cost: int) -> dict[str, Any]:
    fields = {
        name: getattr(stored, name) for name in ("id", "name", "used_bytes", "created_at", "last_used_at")
    }
    return fields | {"creator": stored.creator_email, "cost": to_text(cost)}
