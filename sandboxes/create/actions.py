"""Creates a sandbox and starts it."""

import secrets
from dataclasses import astuple

from django.db import IntegrityError, transaction

from billing.spending import hiding_figures_from
from common.encryption import encrypt
from common.errors import ApiError
from common.labels import clean_labels
from common.names import clean_name
from sandboxes.access import visible_sandboxes, workspace_policy_of
from sandboxes.commands.variables import check_strings
from sandboxes.developers.limits import Limits, limits_of, require_size_allowed, within_limits
from sandboxes.drives import attachments
from sandboxes.drives.models import Drive, Mount
from sandboxes.drives.mounts import parse_mounts, required_location
from sandboxes.git.clones import advance_clone, plan_clone, protect_default_branch, resolve_base_branch
from sandboxes.hosts.placement import (
    SizeAvailability,
    claim_host,
    find_isolation,
    find_region,
    find_size,
    list_size_availability,
    open_capacities,
)
from sandboxes.idempotency import digest_request, key_digest, key_was_used
from sandboxes.images import delivery
from sandboxes.images.use import check_choice, choose_image, inherit_image
from sandboxes.lifecycle.actions import finish_start
from sandboxes.lifecycle.admission import admit, parse_wait
from sandboxes.lifecycle.convergence import converge, converge_if_possible
from sandboxes.lifecycle.failure_log import logging_refusal
from sandboxes.lifecycle.lifetimes import parse_ttl
from sandboxes.lifecycle.transitions import create_run, plan_run
from sandboxes.locks import locked
from sandboxes.models import (
    DEFAULT_DISK_GIB,
    GONE_OR_GOING,
    KEPT,
    Disk,
    OnIdle,
    Sandbox,
    Sharing,
    State,
)
from sandboxes.network.policies import check_permitted, parse_policy
from sandboxes.options import (
    DEFAULT_IDLE_PAUSE_SECONDS,
    CreateRequest,
    parse_disk,
    parse_idle_stop,
    parse_on_expiry,
    parse_on_idle,
)
from sandboxes.presets.access import apply_preset
from sandboxes.presets.models import Preset
from sandboxes.secrets.attachments import attach, lock_attachable, require_attachable
from sandboxes.setup.running import SETUP_WAIT_SECONDS, advance_setup, plan_setup
from sandboxes.sharing.actions import members_named
from sandboxes.snapshots.access import lock_snapshot
from sandboxes.storage.quotas import check_quota
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.models import Role, User

# A clone that takes longer than this continues after the response.
CLONE_WAIT_SECONDS = 5

_ADJECTIVES = "amber brisk calm deep fine golden mild quiet silver swift warm wide"
_PLACES = "atoll bay cove delta dune inlet lagoon mesa oasis reef shoal shore"


def create_sandbox(*, actor: Actor, options: CreateRequest, idempotency_key: str = "") -> Sandbox:
    """Returns once the sandbox is running, or is waiting for a drive or for its image.

    Repeating an idempotency key returns the same sandbox. If the host fails the request, the sandbox is withdrawn,
    and the same key then makes a new attempt.
    """
    actor.require(Ability.MANAGE_SANDBOXES)
    request_digest = digest_request(astuple(options))
    has_own_on_start = options.on_start is not None
    options, preset = apply_preset(actor, options)
    sandbox = build_sandbox(actor, options)
    sandbox.idempotency_digest, sandbox.request_digest = key_digest(actor, idempotency_key), request_digest
    plan_setup(
        actor,
        sandbox,
        on_start=options.on_start,
        shown_as=preset.on_start_line if preset and not has_own_on_start else "",
    )
    if earlier := _earlier_attempt(actor, sandbox):
        if not (earlier.is_withdrawn and earlier.wanted == State.DELETED):
            return _resume(earlier)
        _free_idempotency_key(earlier)

    try:
        with hiding_figures_from(actor), logging_refusal(actor):
            commit = ""
            if sandbox.has_checkout:
                branches = resolve_base_branch(sandbox.checkout)
                commit = branches.commit_of(sandbox.checkout.branch) if options.devcontainer else ""
                protect_default_branch(actor, sandbox.checkout)
            insert_sandbox(actor, sandbox, options, preset=preset, is_awaited=True, commit=commit)
    except (IntegrityError, ApiError) as error:
        # A concurrent attempt may have taken the key, the name, the host's capacity or the credit.
        if earlier := _earlier_attempt(actor, sandbox):
            return _resume(earlier)
        if "one_sandbox_per_name" in str(error):
            raise _name_taken(sandbox) from None
        raise
    return _resume(sandbox)


def sandbox_created_with(actor: Actor, idempotency_key: str) -> Sandbox | None:
    """The sandbox that a request with this key left behind, unless it is being deleted."""
    if not idempotency_key:
        return None
    kept = visible_sandboxes(actor).filter(wanted__in=KEPT)
    return kept.filter(idempotency_digest=key_digest(actor, idempotency_key)).first()


def suggest_name() -> str:
    return f"{secrets.choice(_ADJECTIVES.split())}-{secrets.choice(_PLACES.split())}-{secrets.token_hex(3)}"


def build_sandbox(actor: Actor, options: CreateRequest) -> Sandbox:
    workspace_policy = workspace_policy_of(actor)
    disk = DEFAULT_DISK_GIB if options.disk_gib is None else options.disk_gib
    lifetime = parse_ttl(options.ttl, persistent=options.persistent, longest=workspace_policy.max_ttl_seconds)
    check_strings([], options.env)
    check_choice(options)
    policy = parse_policy(options.network, options.allow)
    check_permitted(policy, workspace_policy)
    on_idle = parse_on_idle(options.on_idle)
    has_default_idle_time = on_idle == OnIdle.PAUSE and options.idle_stop is None

    sandbox = Sandbox(
        is_persistent=options.persistent,
        has_docker=options.docker,
        labels=clean_labels(options.labels),
        network=policy and policy.model_dump(),
        encrypted_env=encrypt(options.env) if options.env else "",
        idle_stop_seconds=DEFAULT_IDLE_PAUSE_SECONDS
        if has_default_idle_time
        else parse_idle_stop(options.idle_stop),
        on_idle=on_idle,
        workspace=actor.workspace,
        name=clean_name(options.name) if options.name else suggest_name(),
        creator_email=actor.user.email,
        token=actor.token,
        on_expiry=parse_on_expiry(options.on_expiry),
        ttl_seconds=lifetime.seconds,
        # Unless the expiry is fixed, the first start moves it. This value applies to a sandbox that never starts.
        expires_at=lifetime.ends_at,
        has_fixed_expiry=lifetime.is_fixed,
        wanted=State.RUNNING,
        state=State.STARTING,
    )
    sandbox.may_have_mounts = bool(options.mounts)
    sandbox.mark_absent("checkout", "drive_wait", "setup", "pause")
    sandbox.disk = Disk(size_gib=parse_disk(disk))
    sandbox.sharing = Sharing(
        is_restricted=actor.role == Role.DEVELOPER, start_on_connect=options.start_on_connect
    )
    plan_clone(sandbox, repo=options.repo, branch=options.branch, push=options.push)
    return sandbox


@transaction.atomic
def insert_sandbox(
    actor: Actor,
    sandbox: Sandbox,
    options: CreateRequest,
    *,
    preset: Preset | None = None,
    is_awaited: bool = False,
    commit: str = "",
) -> None:
    """Saves the sandbox and begins its start. Unless the caller will wait for the start, the workers complete it."""
    if (
        options.name
        and visible_sandboxes(actor).filter(name=sandbox.name).exclude(state__in=GONE_OR_GOING).exists()
    ):
        raise _name_taken(sandbox)
    check_quota(actor.workspace.policy)

    granted = CreateRequest(**preset.options if preset else {})
    if preset:
        require_attachable(actor, granted.secrets, named_by=f"The preset {preset}")
    attached = lock_attachable(actor, options.secrets)
    sandbox.has_had_secrets = bool(attached)
    if options.snapshot:
        _base_on_snapshot(actor, sandbox, options, is_granted=options.snapshot == granted.snapshot)
    choose_image(actor, sandbox, options, commit=commit)
    mounts = parse_mounts(actor, options.mounts, granted=granted.mounts.values())
    # Someone whom a preset names may have left, and the sandbox is no more open for that.
    members = members_named(actor, options.only, skips_unknown=options.only == granted.only)
    sandbox.sharing.is_restricted |= bool(members or granted.only)
    attachments.lock_drives(mounts)
    is_free = not sandbox.disk.awaits_image and attachments.blocking_reason(sandbox, mounts) is None
    availability = _place(sandbox, options, mounts, limits_of(actor), now=is_free)

    reason, token_id = f"Created by {actor.user}.", actor.token_id
    if is_free:
        plan_run(sandbox, reason)
    # The insert may wait for a change to a sandbox with the same name or key, so it comes before the wallet's lock.
    save_with_parts(sandbox, members, mounts)
    attach(actor, sandbox, attached)

    wait_seconds = parse_wait(options.wait_for_drives)
    if is_free:
        undo_to = State.DELETED if is_awaited else None
        create_run(sandbox, availability.price, mounts=mounts, token_id=token_id, undo_to=undo_to)
    else:
        admit(sandbox, mounts, reason, token_id=token_id, wait_seconds=wait_seconds)
        # The sandbox is now tied to its host, so drives that had no host are tied to the same one.
        Drive.objects.filter(mounts__sandbox=sandbox, host=None).update(host=sandbox.host)
    _audit(actor, sandbox, mounts, preset)


def save_with_parts(sandbox: Sandbox, members: list[User], mounts: list[Mount]) -> None:
    for row in (sandbox, sandbox.disk, sandbox.sharing):
        row.save(force_insert=True)
    if members:
        sandbox.sharing.members.add(*members)
    if sandbox.has_checkout:
        sandbox.checkout.save(force_insert=True)
    if sandbox.has_setup:
        sandbox.setup.save(force_insert=True)
    for mount in mounts:
        mount.sandbox = sandbox
        mount.save()


def _base_on_snapshot(actor: Actor, sandbox: Sandbox, options: CreateRequest, *, is_granted: bool) -> None:
    sandbox.disk.snapshot = snapshot = lock_snapshot(actor, options.snapshot or "", is_granted=is_granted)
    inherit_image(sandbox, snapshot)
    if options.disk_gib is None:
        sandbox.disk.size_gib = snapshot.disk_gib
    elif sandbox.disk.size_gib < snapshot.disk_gib:
        message = f"The snapshot {snapshot} has a disk of {snapshot.disk_gib} GiB, which can only grow."
        raise ApiError("invalid", message, field="disk")


def _place(
    sandbox: Sandbox, options: CreateRequest, mounts: list[Mount], limits: Limits, *, now: bool
) -> SizeAvailability:
    """Chooses the size and the host. A sandbox that must wait for a drive claims capacity when its turn comes."""
    region, host = required_location(
        mounts, sandbox.disk.snapshot, (options.region or "").strip().lower() or None
    )
    region, isolation = region and find_region(region), find_isolation(options.isolation)
    capacities = open_capacities(only=host, region=region, isolation=isolation)
    choices = within_limits(limits, list_size_availability(capacities))
    inherited = sandbox.disk.snapshot.size if sandbox.disk.snapshot else None
    size = options.size or next((each.size.name for each in choices if each.size == inherited), None)
    availability = find_size(size, choices)
    require_size_allowed(limits, availability.size)

    images = delivery.images_of(sandbox) if len(capacities) > 1 else []
    preferred = delivery.hosts_with(images[0]) if images else set()

    sandbox.size = availability.size
    sandbox.disk.host = (
        host
        if host and not now
        else claim_host(
            availability.size, capacities, only=host, region=region, isolation=isolation, preferred=preferred
        )
    )
    sandbox.isolation = sandbox.host.isolation
    return availability


def _audit(actor: Actor, sandbox: Sandbox, mounts: list[Mount], preset: Preset | None) -> None:
    extras = {
        "preset": preset and preset.name,
        "line": sandbox.has_setup and sandbox.setup.on_start_line[:500],
        "mounts": list(map(str, mounts)),
        "snapshot": sandbox.disk.snapshot and sandbox.disk.snapshot.name,
        "image": str(sandbox.disk.image or (sandbox.disk.awaits_image and sandbox.disk.image_job) or ""),
        "digest": sandbox.disk.image and sandbox.disk.image.digest,
        "docker": sandbox.has_docker,
        "secrets": sandbox.secret_names,
        "persistent": sandbox.is_persistent,
        "repo": sandbox.has_checkout and sandbox.checkout.repo_url,
        "branch": sandbox.has_checkout and sandbox.checkout.branch,
    }
    given = {name: value for name, value in extras.items() if value}
    audit(actor, "sandbox.create", sandbox, size=sandbox.size.name, disk_gib=sandbox.disk.size_gib, **given)


def _earlier_attempt(actor: Actor, sandbox: Sandbox) -> Sandbox | None:
    if not sandbox.idempotency_digest:
        return None

    with_key = visible_sandboxes(actor).filter(idempotency_digest=sandbox.idempotency_digest)
    # A key is nearly always new, and `exists` is quicker to build than a query for a whole sandbox.
    earlier = with_key.first() if with_key.exists() else None
    if earlier and earlier.request_digest != sandbox.request_digest:
        raise key_was_used()
    return earlier


def _free_idempotency_key(withdrawn: Sandbox) -> None:
    """Frees a withdrawn sandbox's idempotency key. If its host is answering, first frees its capacity and drives."""
    if not withdrawn.host.is_silent:
        converge(withdrawn)
    with locked(withdrawn.id) as withdrawn:
        withdrawn.idempotency_digest = ""
        withdrawn.save(update_fields=["idempotency_digest"])


def _resume(sandbox: Sandbox) -> Sandbox:
    sandbox = sandbox if sandbox.first_started_at else finish_start(sandbox)
    try:
        sandbox = advance_clone(sandbox, wait_seconds=CLONE_WAIT_SECONDS)
        advance_setup(sandbox, wait_seconds=SETUP_WAIT_SECONDS)
    except ApiError:
        # The sandbox has started, so the create has succeeded. The sweep continues the clone and the setup.
        sandbox = Sandbox.objects.get(id=sandbox.id)
    if sandbox.error_code == "git_error":
        # The sweep may have seen the failure first, and not yet stopped the sandbox.
        converge_if_possible(sandbox)
        raise ApiError("git_error", f"The sandbox {sandbox} has no clone. {sandbox.reason}", field="repo")
    return sandbox


def _name_taken(sandbox: Sandbox) -> ApiError:
    message = f"There is already a sandbox named {sandbox}. Delete it, or choose another name."
    return ApiError("conflict", message, field="name")
