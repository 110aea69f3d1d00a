"""Finds presets, and applies one to a request for a new sandbox."""

from dataclasses import replace
from typing import Any

from django.db.models import QuerySet

from common.encryption import decrypt, decrypt_unless_lost
from common.errors import ApiError
from common.labels import clean_labels
from common.names import is_name, not_found_error
from sandboxes.developers.limits import is_held_to_presets, refuse_if_held_to_presets
from sandboxes.options import CreateRequest
from sandboxes.presets.models import Preset
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

# What a developer who is held to presets still chooses.
_ALWAYS_OWN = {"preset", "name", "branch", "env", "only", "wait_for_drives"}


def visible_presets(actor: Actor) -> QuerySet[Preset]:
    actor.require(Ability.SEE_STORAGE)
    return actor.workspace.presets.all()


def find_preset(actor: Actor, reference: str) -> Preset:
    presets, name = visible_presets(actor), reference.strip().lower()
    if is_name(name) and (preset := presets.filter(name=name).first()):
        return preset
    raise not_found_error(actor.workspace, "preset", reference)


def options_of(preset: Preset) -> dict[str, Any]:
    return dict(preset.options) | decrypt_unless_lost(preset.encrypted_options)


def shown_options(preset: Preset) -> dict[str, Any]:
    """Variables appear by name alone, and their values are masked in the on-start command."""
    options = options_of(preset)
    variables = options.get("env", {})
    if "on_start" in options:
        options["on_start"] = preset.on_start_line
    return options | ({"env": sorted(variables)} if variables else {})


def apply_preset(actor: Actor, request: CreateRequest) -> tuple[CreateRequest, Preset | None]:
    """An option in the request replaces the preset's. Labels, variables, secrets and drives are added."""
    if not request.preset:
        if is_held_to_presets(actor):
            raise ApiError(
                "forbidden",
                f"{actor.workspace} holds developers to its presets.",
                api_advice="Name one with `--preset`. `sandglass presets list` shows them.",
                page_advice="Choose one on the New sandbox page.",
            )
        return request, None

    preset, given = find_preset(actor, request.preset), request.given()
    if others := sorted(given.keys() - _ALWAYS_OWN):
        refuse_if_held_to_presets(
            actor, f"choose a sandbox's {others[0].removesuffix('_gib').replace('_', '-')}"
        )

    secret = decrypt(preset.encrypted_options) if preset.encrypted_options else {}
    saved = CreateRequest(**preset.options, **secret)
    if given.keys() & {"network", "allow"}:
        saved = replace(saved, network=None, allow=[])
    if given.keys() & {"image", "snapshot", "devcontainer"}:
        saved = replace(saved, image=None, snapshot=None, devcontainer=False, devcontainer_file=None)
    merged: dict[str, Any] = {
        "labels": saved.labels | clean_labels(request.labels),
        "env": saved.env | request.env,
        "secrets": sorted({*saved.secrets, *request.secrets}),
        "mounts": saved.mounts | request.mounts,
    }
    return CreateRequest(**vars(saved) | given | merged), preset
