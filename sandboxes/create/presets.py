"""Saves and deletes presets. Saving checks the options as creating a sandbox would."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from common.encryption import encrypt
from common.errors import ApiError
from common.names import clean_name, clean_title
from common.notifications import notify_pages
from common.quantities import is_time
from sandboxes.commands.masking import masked, shown_line
from sandboxes.create.actions import build_sandbox
from sandboxes.drives.attachments import lock_drives
from sandboxes.drives.mounts import parse_mounts, required_location
from sandboxes.hosts.placement import find_isolation, find_region, find_size, list_size_availability
from sandboxes.images.use import is_reference, lock_image
from sandboxes.lifecycle.admission import parse_wait
from sandboxes.models import WorkspacePolicy
from sandboxes.options import CreateRequest
from sandboxes.presets.access import find_preset, options_of
from sandboxes.presets.models import Preset
from sandboxes.registries.references import parse_reference
from sandboxes.secrets.attachments import find_attachable
from sandboxes.sharing.actions import members_named
from sandboxes.snapshots.access import lock_snapshot
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

MAX_PRESETS = 100

_SECRET = ("env", "on_start")


@transaction.atomic
def save_preset(
    *,
    actor: Actor,
    name: str,
    options: CreateRequest,
    description: str = "",
    replace_existing: bool = False,
    edits_version: datetime | None = None,
    unset: Collection[str] = (),
) -> Preset:
    """With `edits_version`, this replaces the preset saved at that time, and keeps the variables not in `unset`."""
    actor.require(Ability.MANAGE_WORKSPACE)
    name, cleaned = clean_name(name), _clean(actor, options)
    WorkspacePolicy.objects.select_for_update(no_key=True).get(pk=actor.workspace.id)
    presets = actor.workspace.presets
    if not (preset := presets.filter(name=name).first()):
        if presets.count() >= MAX_PRESETS:
            raise ApiError("conflict", f"A workspace has at most {MAX_PRESETS} presets. Delete one first.")
        preset = Preset(workspace=actor.workspace, name=name)
    elif edits_version == preset.saved_at:
        kept = {key: value for key, value in options_of(preset).get("env", {}).items() if key not in unset}
        cleaned["env"] = kept | cleaned.get("env", {})
    elif edits_version:
        raise ApiError(
            "conflict", f"The preset {name} has been changed since this page was opened. Reload the page."
        )
    elif not replace_existing:
        raise ApiError(
            "conflict",
            f"There is already a preset named {name}.",
            api_advice="Pass `--replace` to replace it.",
            page_advice="Choose another name, or press Edit on that preset to change it.",
            field="name",
        )

    preset.on_start_line = _shown_on_start(preset, cleaned)
    secret = {key: value for key in _SECRET if (value := cleaned.pop(key, None))}
    preset.options = cleaned
    preset.encrypted_options = encrypt(secret) if secret else ""
    preset.description = _clean_description(description)
    preset.saved_by, preset.saved_at = actor.user.email, timezone.now()
    preset.save()
    audit(actor, "preset.save", preset)
    notify_pages(actor.workspace.id)
    return preset


@transaction.atomic
def delete_preset(*, actor: Actor, name: str) -> Preset:
    """Sandboxes that were created from it are not affected."""
    actor.require(Ability.MANAGE_WORKSPACE)
    audit(actor, "preset.delete", preset := find_preset(actor, name))
    Preset.objects.filter(id=preset.id).delete()
    notify_pages(actor.workspace.id)
    return preset


def _clean(actor: Actor, options: CreateRequest) -> dict[str, Any]:
    if is_time(options.ttl):
        raise ApiError("invalid", "A preset's lifetime is a duration, like 4h, and not a time.", field="ttl")
    sandbox = build_sandbox(actor, options)
    parse_wait(options.wait_for_drives)
    attachable = [secret.name for secret in find_attachable(actor, options.secrets)]
    snapshot = lock_snapshot(actor, options.snapshot) if options.snapshot else None
    lock_drives(mounts := parse_mounts(actor, options.mounts))
    region = (options.region or "").strip().lower() or None
    required_location(mounts, snapshot, region)

    return replace(
        options,
        size=options.size and find_size(options.size, list_size_availability()).size.name,
        disk_gib=None if options.disk_gib is None else sandbox.disk.size_gib,
        labels=sandbox.labels,
        secrets=attachable,
        only=[user.email for user in members_named(actor, options.only)],
        mounts={mount.path: mount.source for mount in mounts},
        snapshot=snapshot.name if snapshot else None,
        image=options.image and _clean_image(actor, options.image),
        region=region and find_region(region),
        isolation=find_isolation(options.isolation),
        repo=sandbox.checkout.repo_url if sandbox.has_checkout else None,
    ).given()


def _clean_image(actor: Actor, text: str) -> str:
    return str(parse_reference(text)) if is_reference(text) else lock_image(actor, text).name


def _shown_on_start(preset: Preset, options: dict[str, Any]) -> str:
    """What the preset's earlier variables masked stays masked."""
    before, line = options_of(preset), options.get("on_start", "")
    shown = preset.on_start_line if line == before.get("on_start") else masked(line, before.get("env", {}))
    return shown_line(shown, options.get("env", {}))


def _clean_description(text: str) -> str:
    try:
        return text.strip() and clean_title(text)
    except ApiError:
        raise ApiError(
            "invalid", "A description is one line of up to 100 characters.", field="description"
        ) from None
