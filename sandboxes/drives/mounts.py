"""Parses the mounts that a user asks for, and finds the region and host that they require."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

from common.errors import ApiError, quoted
from hypervisor.protocol.messages import MAX_MOUNTS
from sandboxes.drives.access import find_drive
from sandboxes.drives.models import Mount
from sandboxes.models import Host, Snapshot
from sandboxes.storage.access import require_change
from workspaces.auth.actors import Actor

MAX_PATH_BYTES = 255

_SYSTEM = "bin boot dev etc lib lib32 lib64 libx32 opt/node proc run sbin sys usr var"
# A drive may be mounted below these folders, but may not hide them.
_USER_FOLDERS = ["/home/sandbox", "/root", "/tmp", "/workspace"]


def parse_mounts(actor: Actor, requested: Mapping[str, str], *, granted: Collection[str] = ()) -> list[Mount]:
    """`requested` maps each path to a drive's name, followed by `:snapshot` for a frozen, read-only view.

    `granted` has those of its values that a developer may use even though the drive is someone else's.
    """
    if len(requested) > MAX_MOUNTS:
        raise ApiError("invalid", f"A sandbox mounts at most {MAX_MOUNTS} drives.", field="mounts")

    paths = [clean_path(text) for text in requested]
    for one, other in itertools.permutations(paths, 2):
        if one.is_relative_to(other):
            raise ApiError("invalid", f"The mounts at {one} and {other} overlap.", field="mounts")

    mounts = [
        _mount(actor, str(path), text, text in granted)
        for path, text in zip(paths, requested.values(), strict=True)
    ]
    written = [mount.drive for mount in mounts if not mount.read_only]
    if len(set(written)) < len(written):
        raise ApiError("invalid", "A drive can be mounted for writing only once.", field="mounts")
    return mounts


def required_location(
    mounts: Sequence[Mount], snapshot: Snapshot | None, region: str | None
) -> tuple[str | None, Host | None]:
    """Returns the region and the host that the sandbox must use. Each is None if any will do."""
    constraints = [(f"the drive {mount.drive}", mount.drive.region, mount.drive.host) for mount in mounts]
    if snapshot and snapshot.host:
        constraints.append((f"the snapshot {snapshot}", snapshot.host.region, snapshot.host))

    host, source = None, "the sandbox"
    for name, required_region, required_host in constraints:
        if region and required_region != region:
            message = (
                f"{name.capitalize()} is in the region {required_region}, and {source} in {region}. "
                "They must be in the same region."
            )
            raise ApiError("drive_region_mismatch", message, field="mounts")
        if host and required_host and required_host != host:
            message = f"{name.capitalize()} and {source} are on different hosts, so no sandbox can have both."
            raise ApiError("conflict", message, field="mounts")
        if required_host or not region:
            source = name
        region, host = required_region, host or required_host
    return region, host


def require_on_host(mounts: Sequence[Mount], host: Host) -> None:
    """For a sandbox that exists, and so cannot move to where its drives are."""
    _, required = required_location(mounts, None, host.region)
    if required not in (None, host):
        drive = next(mount.drive for mount in mounts if mount.drive.host)
        raise ApiError(
            "conflict", f"The drive {drive} and this sandbox are on different hosts.", field="mounts"
        )


def clean_path(text: str) -> PurePosixPath:
    path = PurePosixPath("/" + text.strip().lstrip("/"))
    is_plain = text.isprintable() and len(text.encode()) <= MAX_PATH_BYTES and ".." not in path.parts
    if not (is_plain and text.strip().startswith("/")):
        message = (
            f"{quoted(text)} is not an absolute path like /data, of up to {MAX_PATH_BYTES} bytes and "
            "without `..`."
        )
        raise ApiError("invalid", message, field="mounts")

    system = [PurePosixPath("/", name) for name in _SYSTEM.split()]
    hides = any(folder.is_relative_to(path) for folder in [*system, *map(PurePosixPath, _USER_FOLDERS)])
    if hides or any(path.is_relative_to(folder) for folder in system):
        message = (
            f"{path} overlaps a system folder. Choose a path like /data, /workspace/cache or /root/.cache."
        )
        raise ApiError("invalid", message, field="mounts")
    return path


def _mount(actor: Actor, path: str, text: str, is_granted: bool) -> Mount:
    name, _, mode = text.strip().lower().partition(":")
    if mode not in ("", "snapshot"):
        raise ApiError(
            "invalid",
            f"{quoted(text)} does not name a drive.",
            api_advice="Write DRIVE or DRIVE:snapshot.",
            field="mounts",
        )

    drive = find_drive(actor, name, is_granted=is_granted)
    if not mode:
        require_change(actor, drive)
    elif not drive.is_initialized:
        message = f"Nothing has been written to the drive {drive}, so it has no snapshot. Mount it for writing first."
        raise ApiError("drive_not_initialized", message, field="mounts")
    return Mount(drive=drive, path=path, read_only=bool(mode))
