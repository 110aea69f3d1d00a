"""Makes the forks of a sandbox, all or none."""

import contextlib
import secrets
from dataclasses import dataclass

from django.db import IntegrityError

from billing.prices.lists import current_prices
from billing.spending import hiding_figures_from
from common.errors import ApiError
from common.names import clean_name
from hypervisor.protocol.messages import MAX_FORKS
from sandboxes.access import (
    listed_sandboxes,
    require_control,
    sandboxes_still_usable,
    visible_sandboxes,
    workspace_policy_of,
)
from sandboxes.create.actions import save_with_parts
from sandboxes.developers.limits import limits_of, refuse_if_held_to_presets, require_size_allowed
from sandboxes.drives import attachments
from sandboxes.drives.models import Mount
from sandboxes.forks.starting import start_forks, switch_branches
from sandboxes.git.clones import protect_default_branch
from sandboxes.hosts.placement import claim_host, open_capacities
from sandboxes.idempotency import digest_request, key_digest, key_was_used
from sandboxes.lifecycle.convergence import converge
from sandboxes.lifecycle.failure_log import logging_refusal
from sandboxes.lifecycle.lifetimes import Lifetime, parse_ttl
from sandboxes.lifecycle.memory import require_memory_to_copy, size_of_machine
from sandboxes.lifecycle.transitions import create_run, plan_run
from sandboxes.locks import locked
from sandboxes.models import Checkout, Disk, Sandbox, Setup, Sharing, Size, State
from sandboxes.secrets.attachments import attach, lock_attachable
from sandboxes.sharing.actions import members_named
from sandboxes.storage.quotas import check_quota
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.models import User

# A fork has these settings of its parent.
_INHERITED = (
    *("workspace", "isolation", "is_persistent", "has_docker", "labels", "network", "encrypted_env"),
    *("idle_stop_seconds", "on_idle", "on_expiry", "has_had_secrets"),
)


@dataclass(frozen=True)
class ForkRequest:
    count: int = 1
    # With a count above one, the forks are named NAME-1, NAME-2 and so on.
    name: str | None = None
    ttl: str | float | None = None


def checked_count(count: int) -> int:
    if not 1 <= count <= MAX_FORKS:
        raise ApiError("invalid", f"A sandbox makes 1 to {MAX_FORKS} forks at a time.", field="count")
    return count


def fork_sandbox(
    *, actor: Actor, sandbox: Sandbox, wanted: ForkRequest, idempotency_key: str = ""
) -> list[Sandbox]:
    """Returns once every fork is running. After an error there are none.

    Repeating an idempotency key returns the same forks.
    """
    require_control(actor, sandbox)
    checked_count(wanted.count)
    key = key_digest(actor, idempotency_key)
    keys = [key and digest_request((key, number)) for number in range(wanted.count)]
    request_digest = digest_request((sandbox.id, wanted.count, wanted.name, wanted.ttl))
    if key and (earlier := _earlier_attempt(actor, keys, request_digest)):
        return switch_branches(earlier)
    if sandbox.state == State.PAUSING:
        converge(sandbox)

    try:
        with hiding_figures_from(actor), logging_refusal(actor), locked(sandbox.id) as parent:
            forks = _insert(actor, parent, wanted, keys, request_digest)
    except IntegrityError as error:
        if "one_sandbox_per_name" in str(error):
            message = "There is already a sandbox with such a name. Delete it, or choose another name."
            raise ApiError("conflict", message, field="name") from None
        if "one_sandbox_per_idempotency_key" in str(error):
            raise _still_being_made() from None
        raise
    return switch_branches(start_forks(actor, parent, forks))


def _earlier_attempt(actor: Actor, keys: list[str], request_digest: str) -> list[Sandbox]:
    """Frees the keys of an attempt that has failed."""
    found = {
        each.idempotency_digest: each for each in listed_sandboxes(actor).filter(idempotency_digest__in=keys)
    }
    if any(each.request_digest != request_digest for each in found.values()):
        raise key_was_used()
    if any(each.awaited_run for each in found.values()):
        raise _still_being_made()
    if all(each.first_started_at for each in found.values()):
        return [found[key] for key in keys if key in found]

    for each in found.values():
        # This frees its capacity for the new attempt.
        with contextlib.suppress(ApiError):
            converge(each)
    visible_sandboxes(actor).filter(idempotency_digest__in=keys).update(idempotency_digest="")
    return []


def _still_being_made() -> ApiError:
    return ApiError("unavailable", "Those forks are still being made. Repeat the request.", retry_after=1)


def _insert(
    actor: Actor, parent: Sandbox, wanted: ForkRequest, keys: list[str], request_digest: str
) -> list[Sandbox]:
    mounts, size = _check_parent(parent), size_of_machine(parent)
    require_size_allowed(limits_of(actor), size)
    check_quota(workspace_policy_of(actor))
    lifetime, members = _lifetime(actor, parent, wanted.ttl), _members(actor, parent)
    attached = lock_attachable(actor, parent.secret_names)
    attachments.lock_drives(mounts)

    forks = []
    for name, key in zip(_names(parent, wanted), keys, strict=True):
        forks.append(fork := _build(actor, parent, name, size, lifetime))
        fork.idempotency_digest, fork.request_digest, fork.may_have_mounts = key, request_digest, bool(mounts)
        save_with_parts(fork, members, [Mount(drive=m.drive, path=m.path, read_only=True) for m in mounts])
        attach(actor, fork, attached)

    if (price := current_prices().get(size.name)) is None:
        raise ApiError("conflict", f"The size {size} has no price any more. Ask the operator to give it one.")
    capacities = open_capacities(only=parent.host)
    for made, fork in enumerate(forks):
        try:
            # The parent's memory is on this host, so the forks cannot start on another.
            claim_host(size, capacities, only=parent.host)
            create_run(fork, price, mounts=mounts, token_id=actor.token_id, undo_to=State.DELETED)
        except ApiError as error:
            if made:
                cause = f"Only {made} of the {len(forks)} forks could start, so none was made. {error.cause}"
                raise ApiError(error.code, cause, field="count") from None
            raise
        audit(actor, "sandbox.create", fork, parent=parent.name, size=size.name, disk_gib=fork.disk.size_gib)
    return forks


def _check_parent(parent: Sandbox) -> list[Mount]:
    """Returns the drives that the forks get, each of which is a read-only copy."""
    mounts = attachments.mounts_of(run := require_memory_to_copy(parent))
    if parent.is_cloning or (parent.has_setup and parent.setup.done_in_run != run.id):
        raise ApiError(
            "conflict", f"The sandbox {parent} is still being set up. Try again once that is done."
        )
    if written := next((mount for mount in mounts if not mount.read_only), None):
        raise ApiError(
            "drive_in_use",
            f"{parent} writes to the drive {written.drive}, which can have only one writer, so it cannot be forked. "
            "It can be if it mounts a read-only copy.",
        )
    return mounts


def _lifetime(actor: Actor, parent: Sandbox, ttl: str | float | None) -> Lifetime:
    if ttl is not None:
        refuse_if_held_to_presets(actor, "choose a fork's lifetime")
    longest = parent.longest_ttl_seconds
    return parse_ttl(
        min(parent.ttl_seconds, longest) if ttl is None else ttl,
        persistent=parent.is_persistent,
        longest=longest,
    )


def _members(actor: Actor, parent: Sandbox) -> list[User]:
    """A developer may use what they created for that reason alone, and so has to be named in another's fork."""
    if not parent.sharing.is_restricted:
        return []
    creators = members_named(actor, list({parent.creator_email} - {actor.user.email}), skips_unknown=True)
    still_allowed = [
        user for user in creators if sandboxes_still_usable(user, parent.workspace, None).filter(id=parent.id)
    ]
    return list({*parent.sharing.members.all(), *still_allowed})


def _names(parent: Sandbox, wanted: ForkRequest) -> list[str]:
    if not wanted.name:
        return [f"{parent.name[:56].rstrip('-')}-{secrets.token_hex(3)}" for _ in range(wanted.count)]
    name = clean_name(wanted.name)
    return [name] if wanted.count == 1 else [clean_name(f"{name}-{n}") for n in range(1, wanted.count + 1)]


def _build(actor: Actor, parent: Sandbox, name: str, size: Size, lifetime: Lifetime) -> Sandbox:
    fork = Sandbox(
        **{setting: getattr(parent, setting) for setting in _INHERITED},
        name=name,
        size=size,
        forked_from=parent,
        creator_email=actor.user.email,
        token=actor.token,
        ttl_seconds=lifetime.seconds,
        expires_at=lifetime.ends_at,
        has_fixed_expiry=lifetime.is_fixed,
    )
    fork.mark_absent("checkout", "drive_wait", "setup", "pause")
    plan_run(fork, f"Forked from {parent} by {actor.user}.")

    disk, sharing = parent.disk, parent.sharing
    fork.disk = Disk(host=disk.host, size_gib=disk.least_gib, image=disk.image, workdir=disk.workdir)
    fork.sharing = Sharing(is_restricted=sharing.is_restricted, start_on_connect=sharing.start_on_connect)
    if parent.has_checkout:
        kept = {
            key: getattr(parent.checkout, key)
            for key in ("repo_url", "base_branch", "may_push", "submodules")
        }
        fork.checkout = Checkout(**kept, branch=f"sandglass/{name}", needs_clone=False)
        protect_default_branch(actor, fork.checkout)
    if parent.has_setup:
        kept = {
            key: getattr(parent.setup, key) for key in ("encrypted_on_start", "on_start_line", "needs_create")
        }
        fork.setup = Setup(**kept, done_in_run=fork.run_id)
    return fork
