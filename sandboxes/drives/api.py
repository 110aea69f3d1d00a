"""The routes for drives."""

from collections.abc import Sequence

from ninja import Router, Status
from pydantic import BaseModel, Field, StrictInt

from common.paging import DEFAULT_LIMIT, page_of
from sandboxes.drives.access import find_drive, visible_drives
from sandboxes.drives.actions import delete_drive, get_or_create_drive, grow_drive
from sandboxes.drives.models import Drive
from sandboxes.drives.overview import overview_of
from sandboxes.storage.schemas import StoredSchema, stored_fields
from workspaces.auth.actors import Actor
from workspaces.web.api import ApiRequest, Body, Limit

router = Router(tags=["Drives"])


class DriveSchema(StoredSchema):
    size_gib: int
    initialized: bool
    holder: str | None = Field(description="The sandbox that is writing to the drive.")
    waiting: list[str] = Field(description="The sandboxes that are queued for the drive, next in line first.")
    readers: list[str]
    mounted_by: list[str] = Field(description="The sandboxes that mount the drive, running or not.")

    @classmethod
    def of(cls, actor: Actor, drives: Sequence[Drive]) -> list["DriveSchema"]:
        return [
            cls(
                **stored_fields(each.drive, each.cost),
                region=each.drive.region,
                size_gib=each.drive.size_gib,
                initialized=each.drive.is_initialized,
                holder=each.holder.name if each.holder else "another sandbox" if each.is_held else None,
                waiting=[sandbox.name for sandbox in each.waiting],
                readers=[sandbox.name for sandbox in each.readers],
                mounted_by=each.mounted_by,
            )
            for each in overview_of(actor, drives)
        ]


class DriveList(BaseModel):
    drives: list[DriveSchema]
    next_cursor: str | None


class NewDrive(Body):
    name: str
    size_gib: StrictInt | str | None = Field(None, description="The drive's capacity. The default is 20.")
    region: str | None = None


class DriveChanges(Body):
    size_gib: StrictInt | str = Field(description="A drive can only grow.")


@router.get("/drives", response=DriveList, summary="List drives, newest first")
def list_drives(request: ApiRequest, cursor: str | None = None, limit: Limit = DEFAULT_LIMIT) -> DriveList:
    page = page_of(visible_drives(request.auth), cursor, limit)
    return DriveList(drives=DriveSchema.of(request.auth, page.rows), next_cursor=page.next_cursor)


@router.post("/drives", response={200: DriveSchema, 201: DriveSchema}, summary="Get or create a drive")
def create_drive(request: ApiRequest, payload: NewDrive) -> Status[DriveSchema]:
    """The error is `conflict` if the drive exists with a different size or region than you give."""
    drive, is_new = get_or_create_drive(actor=request.auth, **dict(payload))
    return Status(201 if is_new else 200, DriveSchema.of(request.auth, [drive])[0])


@router.get("/drives/{drive}", response=DriveSchema, summary="Show a drive, by id or name")
def show_drive(request: ApiRequest, drive: str) -> DriveSchema:
    return DriveSchema.of(request.auth, [find_drive(request.auth, drive)])[0]


@router.patch("/drives/{drive}", response=DriveSchema, summary="Make a drive larger")
def change_drive(request: ApiRequest, drive: str, payload: DriveChanges) -> DriveSchema:
    """The drive has its new size from the next start of a sandbox that writes to it."""
    found = find_drive(request.auth, drive)
    return DriveSchema.of(
        request.auth, [grow_drive(actor=request.auth, drive=found, size_gib=payload.size_gib)]
    )[0]


@router.delete("/drives/{drive}", response=DriveSchema, summary="Permanently delete a drive and its files")
def remove_drive(request: ApiRequest, drive: str) -> DriveSchema:
    return DriveSchema.of(
        request.auth, [delete_drive(actor=request.auth, drive=find_drive(request.auth, drive))]
    )[0]
