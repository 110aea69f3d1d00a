"""Attaches secrets to sandboxes, and detaches them."""

from collections.abc import Collection, Mapping
from functools import partial

from django.db import transaction

from common.errors import ApiError, quoted
from sandboxes.models import Sandbox
from sandboxes.secrets.access import visible_secrets
from sandboxes.secrets.delivery import deliver_to, note_change
from sandboxes.secrets.models import AttachedSecret, Secret
from sandboxes.secrets.values import is_secret_name
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

# Together they stay within what a command's variables may take.
MAX_ATTACHED = 25


def lock_attachable(actor: Actor, names: Collection[str]) -> list[Secret]:
    """The lock makes a deletion, or a change of who may attach them, wait for the caller's transaction."""
    if found := find_attachable(actor, names):
        list(
            Secret.objects.filter(id__in=[each.id for each in found])
            .select_for_update(no_key=True)
            .only("id")
        )
    # This sees any change that the lock has waited for.
    return find_attachable(actor, names)


def find_attachable(actor: Actor, names: Collection[str]) -> list[Secret]:
    if not names:
        return []
    _check_count(len(wanted := {name.strip() for name in names}))
    found = list(visible_secrets(actor).filter(name__in=list(filter(is_secret_name, wanted))))
    if missing := wanted - {secret.name for secret in found}:
        who = "an agent's token" if actor.agent_token else "you"
        raise ApiError(
            "not_found",
            f"{actor.workspace} has no secret {quoted(min(missing).partition('=')[0])} that {who} may attach. "
            "An owner or admin stores secrets, and chooses who may attach each.",
            api_advice="`sandglass secrets list` shows them.",
            field="secrets",
        )
    return found


def require_attachable(actor: Actor, names: Collection[str], *, named_by: str) -> None:
    """For secrets that the actor did not choose. Being named there gives nobody leave to attach one."""
    if names and (missing := set(names) - set(visible_secrets(actor).values_list("name", flat=True))):
        raise ApiError(
            "forbidden",
            f"{named_by} has the secret {min(missing)}, which {'this token' if actor.agent_token else 'you'} may not "
            "attach. An owner or admin can allow that under Workspace, Secrets.",
        )


def attach(actor: Actor, sandbox: Sandbox, secrets: Collection[Secret]) -> None:
    developer = None if actor.can(Ability.REACH_OTHERS) else actor.user
    AttachedSecret.objects.bulk_create(
        AttachedSecret(secret=each, sandbox=sandbox, developer=developer, is_by_agent=bool(actor.agent_token))
        for each in secrets
    )


def change_attachments(actor: Actor, sandbox: Sandbox, wanted: Mapping[str, bool]) -> list[str] | None:
    """Returns the names that the sandbox now has, or None if they are as before. The caller saves the sandbox."""
    before = set(sandbox.secret_names)
    added = {name.strip() for name, is_wanted in wanted.items() if is_wanted}
    after = before - {name.strip() for name in wanted} | added
    if after == before:
        return None
    _check_count(len(after))

    note_change(sandbox.workspace_id)
    attach(actor, sandbox, lock_attachable(actor, after - before))
    AttachedSecret.objects.filter(sandbox=sandbox, secret__name__in=before - after).delete()
    sandbox.has_had_secrets = True
    transaction.on_commit(partial(deliver_to, [sandbox.id]))
    return sorted(after)


def variables_of(sandbox: Sandbox) -> dict[str, str]:
    secrets = Secret.objects.filter(sandboxes=sandbox.id) if sandbox.has_had_secrets else []
    return {secret.name: secret.in_guest for secret in secrets}


def _check_count(count: int) -> None:
    if count > MAX_ATTACHED:
        raise ApiError("too_large", f"A sandbox has at most {MAX_ATTACHED} secrets.", field="secrets")
