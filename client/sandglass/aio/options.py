"""The options that create a sandbox, make a preset, build an image, and change a sandbox."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from sandglass.schemas import DriveFields, ImageFields, SnapshotFields
from sandglass.values import Duration, Lifetime


class PresetOptions(TypedDict, total=False):
    """Durations are seconds, a `timedelta`, or text like "1h30m". `ttl` can also be a time or a day."""

    size: str | None
    disk_gib: int | str | None
    ttl: Lifetime | None
    idle_stop: Duration | None
    # "stop", or "pause", for which `idle_stop` defaults to 15 minutes.
    on_idle: str | None
    env: Mapping[str, str] | None
    # The names of workspace secrets.
    secrets: Sequence[str] | None
    only: Sequence[str] | None
    start_on_connect: bool | None
    labels: Mapping[str, str] | None
    network: str | None
    allow: Sequence[str] | None
    mounts: Mapping[str, DriveFields | str] | None
    # How long to queue for a drive that another sandbox holds.
    wait_for_drives: Duration | None
    snapshot: SnapshotFields | str | None
    # An image of the workspace, or a reference like "python:3.13" to pull.
    image: ImageFields | str | None
    # Builds the image from the repository's devcontainer.json, or from `devcontainer_file`.
    devcontainer: bool | None
    devcontainer_file: str | None
    # Runs a Docker daemon in the sandbox.
    docker: bool | None
    region: str | None
    isolation: str | None
    persistent: bool | None
    repo: str | None
    branch: str | None
    push: bool | None
    # A shell line that runs at each start.
    on_start: str | None
    # "delete", or "snapshot" to save the disk first.
    on_expiry: str | None


class CreateOptions(PresetOptions, total=False):
    name: str | None
    # The preset that supplies the options that are not given.
    preset: str | None


class BuildOptions(TypedDict, total=False):
    target: str | None
    build_args: Mapping[str, str] | None
    # If False, every step runs again.
    cache: bool | None
    labels: Mapping[str, str] | None
    # These three are for a repository. `context` is a folder in it.
    branch: str | None
    context: str | None
    devcontainer: bool | None
    # These are for the sandboxes that run the steps.
    size: str | None
    network: str | None
    allow: Sequence[str] | None
    region: str | None
    isolation: str | None


class UpdateOptions(TypedDict, total=False):
    """Labels, variables and mounts are added to those that the sandbox has, and a value of None removes one."""

    name: str | None
    # These three apply from the next start.
    size: str | None
    disk_gib: int | str | None
    mounts: Mapping[str, DriveFields | str | None] | None
    # A duration, or "never".
    idle_stop: Duration | None
    on_idle: str | None
    labels: Mapping[str, str | None] | None
    env: Mapping[str, str | None] | None
    # True attaches a workspace secret, and False detaches it.
    secrets: Mapping[str, bool] | None
    # Empty text removes it.
    on_start: str | None
    on_expiry: str | None


class ListOptions(TypedDict, total=False):
    # Includes deleted and expired sandboxes.
    all: bool
    state: str | None
    # Every one must match.
    labels: Mapping[str, str] | None
    # The address of their creator.
    person: str | None
    mine: bool
    # "name", "state", "size", "creator", "created", "expires", "cpu", "memory" or "cost". A minus reverses it.
    sort: str | None
