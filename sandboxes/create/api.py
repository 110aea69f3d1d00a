"""The routes that create a sandbox, and those for presets. They share a path, and so a router, with the list."""

from datetime import datetime
from typing import Any

from django.db import transaction
from ninja import Status
from pydantic import BaseModel, Field, StrictFloat, StrictInt

from sandboxes.create.actions import create_sandbox
from sandboxes.create.presets import delete_preset, save_preset
from sandboxes.lifecycle.api import Start, router
from sandboxes.options import CreateRequest
from sandboxes.presets.access import shown_options, visible_presets
from sandboxes.presets.models import Preset
from sandboxes.schemas import SandboxSchema
from workspaces.web.api import ApiRequest, IdempotencyKey
from workspaces.web.idempotency import creates


class SandboxOptions(Start):
    size: str | None = None
    disk_gib: StrictInt | str | None = None
    ttl: StrictFloat | str | None = Field(None, description="Seconds, or a duration like `1h30m`.")
    idle_stop: StrictFloat | str | None = Field(
        None, description="Stop or pause the sandbox after this long without use."
    )
    on_idle: str | None = Field(
        None, description="`stop`, or `pause`, for which `idle_stop` defaults to 15 minutes."
    )
    env: dict[str, str] = Field({}, description="Set in every command. Stored encrypted, and never shown.")
    secrets: list[str] = Field([], description="The names of workspace secrets, which every command gets.")
    only: list[str] = Field([], description="Restricts the sandbox to the members with these addresses.")
    start_on_connect: bool = False
    labels: dict[str, str] = Field({}, description="For cost allocation.")
    network: str | None = Field(
        None, description="`open` or `none`. If omitted, the workspace's default applies."
    )
    allow: list[str] = Field([], description="Host names, with wildcards, and IPv4 ranges.")
    mounts: dict[str, str] = Field({}, description="Maps each path to `DRIVE`, or to `DRIVE:snapshot`.")
    snapshot: str | None = Field(None, description="The snapshot to create the sandbox from.")
    image: str | None = Field(
        None, description="The name, id or digest of an image, or a reference like `python:3.13` to pull."
    )
    devcontainer: bool = Field(
        False, description="Builds the image from the repository's `devcontainer.json`."
    )
    devcontainer_file: str | None = Field(
        None, description="That file's path, if the repository has several."
    )
    docker: bool = Field(False, description="Runs a Docker daemon in the sandbox.")
    region: str | None = None
    isolation: str | None = Field(None, description="`microvm`, `gvisor` or `emulated-microvm`.")
    persistent: bool = False
    repo: str | None = Field(None, description="A repository to clone into `/workspace`.")
    branch: str | None = Field(
        None, description="The only branch that the sandbox can push to. The default is `sandglass/NAME`."
    )
    push: bool = Field(True, description="If false, the sandbox can only fetch.")
    on_start: str | None = Field(None, description="A shell line that runs at each start.")
    on_expiry: str | None = Field(None, description="`delete`, or `snapshot` to save the disk first.")


class NewSandbox(SandboxOptions):
    name: str | None = Field(None, description="Generated if omitted.")
    preset: str | None = Field(None, description="The preset that supplies the options that are omitted.")


class NewPreset(SandboxOptions):
    name: str
    description: str = ""
    replace: bool = Field(False, description="Whether to replace a preset that has this name.")


class PresetSchema(BaseModel):
    name: str
    description: str
    options: dict[str, Any] = Field(
        description="As for a new sandbox, but `env` has only the variables' names."
    )
    saved_by: str
    saved_at: datetime

    @classmethod
    def of(cls, preset: Preset) -> "PresetSchema":
        return cls(
            **{name: getattr(preset, name) for name in cls.model_fields} | {"options": shown_options(preset)}
        )


class PresetList(BaseModel):
    presets: list[PresetSchema]


@router.post("/sandboxes", response={201: SandboxSchema}, summary="Create a sandbox, and wait until it runs")
def create(request: ApiRequest, payload: NewSandbox, key: IdempotencyKey = "") -> Status[SandboxSchema]:
    """A sandbox whose image has to be pulled or built is returned at once, as `starting` with an `image_job`."""
    sandbox = create_sandbox(actor=request.auth, options=CreateRequest(**dict(payload)), idempotency_key=key)
    return Status(201, SandboxSchema.of(sandbox, request.auth))


@router.get("/presets", response=PresetList, summary="List the presets")
def list_presets(request: ApiRequest) -> PresetList:
    return PresetList(presets=[PresetSchema.of(preset) for preset in visible_presets(request.auth)])


@router.post("/presets", response={201: PresetSchema}, summary="Save options for new sandboxes as a preset")
@transaction.atomic
@creates
def create_preset(request: ApiRequest, payload: NewPreset, key: IdempotencyKey = "") -> PresetSchema:
    options = CreateRequest(**{name: getattr(payload, name) for name in SandboxOptions.model_fields})
    details: dict[str, Any] = {"description": payload.description, "replace_existing": payload.replace}
    return PresetSchema.of(save_preset(actor=request.auth, name=payload.name, options=options, **details))


@router.delete("/presets/{preset}", response=PresetSchema, summary="Delete a preset")
def remove_preset(request: ApiRequest, preset: str) -> PresetSchema:
    return PresetSchema.of(delete_preset(actor=request.auth, name=preset))
