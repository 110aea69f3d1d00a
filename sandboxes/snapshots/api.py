"""The routes for snapshots."""

from collections.abc import Sequence

from ninja import Router, Status
from pydantic import BaseModel, Field

from billing.metering import meters
from common.paging import DEFAULT_LIMIT, page_of
from sandboxes.access import find_sandbox
from sandboxes.models import Snapshot
from sandboxes.snapshots.access import find_snapshot, visible_snapshots
from sandboxes.snapshots.actions import delete_snapshot, save_snapshot
from sandboxes.storage.schemas import StoredSchema, stored_fields
from workspaces.web.api import ApiRequest, Body, IdempotencyKey, Limit

router = Router(tags=["Snapshots"])


class SnapshotSchema(StoredSchema):
    source: str
    size: str
    disk_gib: int
    memory_bytes: int = Field(
        description="The part of `used_bytes` that is memory. Zero if it has only the disk."
    )
    setup_seconds: float = Field(description="How long the source sandbox took to set up.")
    start_seconds: float | None = Field(description="How long the latest start from this snapshot took.")

    @classmethod
    def of(cls, snapshots: Sequence[Snapshot]) -> list["SnapshotSchema"]:
        charged = meters.charged_for(snapshot.id for snapshot in snapshots)
        return [
            cls(
                **stored_fields(snapshot, sum(charged[snapshot.id].values())),
                **{
                    name: getattr(snapshot, name)
                    for name in ("disk_gib", "memory_bytes", "setup_seconds", "start_seconds")
                },
                region=snapshot.host.region if snapshot.host else "",
                source=snapshot.source.name,
                size=snapshot.size.name,
            )
            for snapshot in snapshots
        ]


class SnapshotList(BaseModel):
    snapshots: list[SnapshotSchema]
    next_cursor: str | None


class NewSnapshot(Body):
    name: str
    memory: bool = Field(
        False, description="Also keeps the running processes, with any secrets that they hold."
    )


@router.post(
    "/sandboxes/{sandbox}/snapshots", response={201: SnapshotSchema}, summary="Save a sandbox's disk"
)
def create_snapshot(
    request: ApiRequest, sandbox: str, payload: NewSnapshot, key: IdempotencyKey = ""
) -> Status[SnapshotSchema]:
    snapshot = save_snapshot(
        actor=request.auth,
        sandbox=find_sandbox(request.auth, sandbox),
        name=payload.name,
        memory=payload.memory,
        idempotency_key=key,
    )
    return Status(201, SnapshotSchema.of([snapshot])[0])


@router.get("/snapshots", response=SnapshotList, summary="List snapshots, newest first")
def list_snapshots(
    request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT
) -> SnapshotList:
    page = page_of(visible_snapshots(request.auth), cursor, limit)
    return SnapshotList(snapshots=SnapshotSchema.of(page.rows), next_cursor=page.next_cursor)


@router.get("/snapshots/{snapshot}", response=SnapshotSchema, summary="Show a snapshot, by id or name")
def show_snapshot(request: ApiRequest, snapshot: str) -> SnapshotSchema:
    return SnapshotSchema.of([find_snapshot(request.auth, snapshot)])[0]


@router.delete("/snapshots/{snapshot}", response=SnapshotSchema, summary="Delete a snapshot")
def remove_snapshot(request: ApiRequest, snapshot: str) -> SnapshotSchema:
    return SnapshotSchema.of(
        [delete_snapshot(actor=request.auth, snapshot=find_snapshot(request.auth, snapshot))]
    )[0]
