"""Changes a sandbox. Its size, its disk and its drives change at the next start, and all else at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from django.db import IntegrityError

from billing.metering import holds, meters
from common.encryption import encrypt
from common.errors import ApiError
from common.labels import clean_label_name, clean_labels
from common.names import clean_name
from common.notifications import notify_pages
from common.quantities import format_seconds
from sandboxes.access import forget_cached, require_control
from sandboxes.commands.masking import masked
from sandboxes.commands.variables import check_strings
from sandboxes.developers.limits import limits_of, refuse_if_held_to_presets, require_size_allowed
from sandboxes.drives import attachments
from sandboxes.drives.models import Drive
from sandboxes.drives.mounts import clean_path, parse_mounts, require_on_host
from sandboxes.hosts.placement import HostCapacity, find_size, list_size_availability
from sandboxes.locks import locked
from sandboxes.models import GONE_OR_GOING, OnIdle, Sandbox, Setup, State
from sandboxes.options import (
    DEFAULT_IDLE_PAUSE_SECONDS,
    parse_disk,
    parse_idle_stop,
    parse_on_expiry,
    parse_on_idle,
)
from sandboxes.secrets.attachments import change_attachments
from sandboxes.setup.running import on_start_of, set_on_start
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor

# What a preset decides, and what an error calls each.
_OF_PRESETS = {
    "size": "size",
    "disk_gib": "disk",
    "mounts": "drives",
    "labels": "labels",
    "secrets": "secrets",
    "idle_stop": "idle stop",
    "on_idle": "fate when idle",
    "on_expiry": "fate at expiry",
    "line": "on-start command",
}
_AT_NEXT_START = {"size", "disk_gib", "mounts"}

V = TypeVar("V")


@dataclass(frozen=True)
class Changes:
    """None leaves a setting unchanged. Labels, variables and mounts are merged, and a None among them removes one."""

    name: str | None = None
    size: str | None = None
    disk_gib: str | int | None = None
    idle_stop: str | float | None = None
    on_idle: str | None = None
    on_start: str | None = None
    on_expiry: str | None = None
    labels: Mapping[str, str | None] = field(default_factory=dict)
    env: Mapping[str, str | None] = field(default_factory=dict)
    mounts: Mapping[str, str | None] = field(default_factory=dict)
    # True attaches a secret, and False detaches it.
    secrets: Mapping[str, bool] = field(default_factory=dict)


def update_sandbox(*, actor: Actor, sandbox: Sandbox, changes: Changes) -> Sandbox:
    """Saves all of the changes or none. Usage so far keeps the name, the labels and the price that it had."""
    require_control(actor, sandbox)
    try:
        with locked(sandbox.id) as sandbox:
            _require_changeable(sandbox)
            _update(actor, sandbox, changes)
    except IntegrityError as error:
        if "one_sandbox_per_name" not in str(error):
            raise
        message = f"There is already a sandbox named {sandbox}. Choose another name."
        raise ApiError("conflict", message, field="name") from None
    return sandbox


def _require_changeable(sandbox: Sandbox) -> None:
    if sandbox.state in GONE_OR_GOING:
        raise ApiError("conflict", f"The sandbox {sandbox} is {sandbox.state}. {sandbox.reason}")
    if hasattr(sandbox, "task") and not sandbox.task.ended_at:
        raise ApiError("conflict", f"The sandbox {sandbox} belongs to a task that has not ended.")


def _update(actor: Actor, sandbox: Sandbox, changes: Changes) -> None:
    was = Sandbox.objects.get(id=sandbox.id)
    done: dict[str, Any] = {}
    if changes.secrets and (names := change_attachments(actor, sandbox, changes.secrets)) is not None:
        done["secrets"] = names
    done |= _change_settings(sandbox, changes) | _change_machine(actor, sandbox, changes)
    done |= _change_commands(sandbox, changes)
    if not done:
        return
    for name in done.keys() & _OF_PRESETS:
        refuse_if_held_to_presets(actor, f"change a sandbox's {_OF_PRESETS[name]}")

    sandbox.needs_restart |= bool((sandbox.live_run or sandbox.has_pause) and done.keys() & _AT_NEXT_START)
    sandbox.save()
    if sandbox.subject != was.subject:
        _charge_from_now_as(sandbox, was)
    for each in (was, sandbox):
        forget_cached(each)
    audit(actor, "sandbox.update", sandbox, **done)
    notify_pages(sandbox.workspace_id)


def _change_settings(sandbox: Sandbox, changes: Changes) -> dict[str, Any]:
    """Like the other steps, this returns what has changed, as the audit log shows it."""
    done: dict[str, Any] = {}
    if changes.name is not None and (name := clean_name(changes.name)) != sandbox.name:
        done["was"], sandbox.name = sandbox.name, name
    idle = sandbox.idle_stop_seconds if changes.idle_stop is None else parse_idle_stop(changes.idle_stop)
    if changes.on_idle is not None and (on_idle := parse_on_idle(changes.on_idle)) != sandbox.on_idle:
        done["on_idle"] = sandbox.on_idle = on_idle
        if on_idle == OnIdle.PAUSE and changes.idle_stop is None:
            idle = idle or DEFAULT_IDLE_PAUSE_SECONDS
    if idle != sandbox.idle_stop_seconds:
        done["idle_stop"], sandbox.idle_stop_seconds = format_seconds(idle) if idle else "never", idle
    if changes.on_expiry is not None and (choice := parse_on_expiry(changes.on_expiry)) != sandbox.on_expiry:
        done["on_expiry"] = sandbox.on_expiry = choice

    removed = {clean_label_name(name): None for name, value in changes.labels.items() if value is None}
    added = clean_labels({name: value for name, value in changes.labels.items() if value is not None})
    if (labels := clean_labels(_merged(sandbox.labels, removed | added))) != sandbox.labels:
        done["labels"], sandbox.labels = [f"{name}={value}" for name, value in labels.items()], labels
    return done


def _change_commands(sandbox: Sandbox, changes: Changes) -> dict[str, Any]:
    done: dict[str, Any] = {}
    before, line_before = sandbox.variables, on_start_of(sandbox)
    if (variables := _merged(before, changes.env)) != before:
        check_strings([], variables)
        sandbox.encrypted_env = encrypt(variables) if variables else ""
        done["variables"] = sorted(name for name in changes.env if variables.get(name) != before.get(name))

    line = line_before if changes.on_start is None else changes.on_start
    # New variables may have to be masked in the line as it is shown.
    if line != line_before or (line and done):
        sandbox.setup = sandbox.setup if sandbox.has_setup else Setup(done_in_run=sandbox.run_id)
        shown_as = sandbox.setup.on_start_line if line == line_before else masked(line, before)
        set_on_start(sandbox, sandbox.setup, line, shown_as=shown_as)
        sandbox.setup.save()
    if on_start_of(sandbox) != line_before:
        done["line"] = sandbox.setup.on_start_line[:500]
    return done


def _change_machine(actor: Actor, sandbox: Sandbox, changes: Changes) -> dict[str, Any]:
    done: dict[str, Any] = {}
    if changes.size and changes.size.strip().lower() != sandbox.size.name:
        size = find_size(changes.size, list_size_availability()).size
        require_size_allowed(limits_of(actor), size)
        if not HostCapacity(sandbox.host).is_large_enough_for(size):
            message = f"The files of {sandbox} are on the host {sandbox.host}, which is too small for {size}."
            raise ApiError("no_capacity", message, field="size")
        done["size"], sandbox.size = size.name, size
    if changes.disk_gib is not None and _resize_disk(sandbox, parse_disk(changes.disk_gib)):
        done["disk_gib"] = sandbox.disk.size_gib
    if changes.mounts and (mounts := _replace_mounts(actor, sandbox, changes.mounts)) is not None:
        done["mounts"] = mounts
    return done


def _resize_disk(sandbox: Sandbox, size_gib: int) -> bool:
    disk = sandbox.disk
    if size_gib == disk.size_gib:
        return False
    if sandbox.state == State.STARTING and not sandbox.is_waiting:
        raise ApiError(
            "conflict", f"The sandbox {sandbox} is starting. Try again once it runs.", field="disk"
        )
    if size_gib < (least := disk.least_gib):
        raise ApiError("invalid", f"A disk can only grow, and this one has {least} GiB.", field="disk")
    disk.size_gib, disk.size_before_gib = size_gib, least
    disk.save(update_fields=["size_gib", "size_before_gib"])
    return True


def _replace_mounts(actor: Actor, sandbox: Sandbox, changes: Mapping[str, str | None]) -> list[str] | None:
    """Returns the new mounts, or None if they are as before."""
    before = {mount.path: mount for mount in sandbox.mounts.select_related("drive")}
    wanted = _merged(
        {path: mount.source for path, mount in before.items()},
        {str(clean_path(path)): text for path, text in changes.items()},
    )
    mounts = parse_mounts(actor, wanted, granted={mount.source for mount in before.values()})
    if sorted(map(str, mounts)) == sorted(map(str, before.values())):
        return None
    if sandbox.is_waiting:
        raise ApiError(
            "conflict", f"The sandbox {sandbox} is waiting for a drive. Stop it first.", field="mounts"
        )

    # The drives of the present run are locked with the new ones, since a change of labels charges their traffic.
    attachments.lock_drives([*mounts, *attachments.mounts_of(sandbox.live_run)])
    require_on_host(mounts, sandbox.host)
    Drive.objects.filter(id__in=[mount.drive_id for mount in mounts], host=None).update(host=sandbox.host)
    sandbox.mounts.all().delete()
    for mount in mounts:
        mount.sandbox = sandbox
        mount.save()
    return list(map(str, mounts))


def _charge_from_now_as(sandbox: Sandbox, was: Sandbox) -> None:
    if run := sandbox.live_run:
        attachments.charge_reported_traffic(was, run)
        holds.change_subject(run.hold, sandbox.subject)
    meters.change_subject(sandbox.workspace_id, sandbox.subject)


def _merged(current: Mapping[str, V], changes: Mapping[str, V | None]) -> dict[str, V]:
    return {name: value for name, value in {**current, **changes}.items() if value is not None}
