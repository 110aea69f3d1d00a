"""Stores, changes and deletes a workspace's secrets. Running sandboxes follow from their next request."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from common.encryption import decrypt, decrypt_unless_lost, encrypt
from common.errors import ApiError, quoted
from common.notifications import notify_pages
from sandboxes.models import GONE
from sandboxes.secrets.access import find_secret
from sandboxes.secrets.certificates import new_authority
from sandboxes.secrets.delivery import deliver_to, note_change
from sandboxes.secrets.models import Secret, SecretAuthority
from sandboxes.secrets.values import clean_hosts, clean_secret_name, clean_value
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.models import Role, User

MAX_SECRETS = 500


@dataclass(frozen=True, repr=False)
class SecretChanges:
    """None leaves a setting unchanged. A new secret has no hosts, and is for owners and admins."""

    value: str | None = None
    hosts: Sequence[str] | None = None
    # `admins`, `developers`, or the addresses of some developers.
    attachable_by: Sequence[str] | None = None
    agents: bool | None = None


class Outcome(NamedTuple):
    secret: Secret
    # False if a host did not answer. Its sandboxes follow once it does.
    has_reached_all: bool


def set_secret(
    *,
    actor: Actor,
    name: str,
    changes: SecretChanges,
    is_new: bool = False,
    edits_version: datetime | None = None,
) -> Outcome:
    """`is_new` refuses to replace a secret. `edits_version` changes only the secret that was saved at that time."""
    actor.require(Ability.MANAGE_WORKSPACE)
    actor.require_open()
    name = clean_secret_name(name)
    with transaction.atomic():
        note_change(actor.workspace.id)
        secret = _lock_or_begin(actor, name, is_new=is_new, edits_version=edits_version)
        affected = _sandboxes_with(secret)
        _set_value_and_hosts(secret, changes)
        secret.saved_by, secret.saved_at = actor.user.email, timezone.now()
        secret.save()
        detached = _detach_the_unentitled(secret) if _set_who_may_attach(actor, secret, changes) else []
        if secret.hosts:
            _ensure_authority(actor)

        details = {"hosts": secret.hosts, "attachable_by": secret.attachable_by, "agents": secret.for_agents}
        details |= {"detached_from": detached} if detached else {}
        audit(actor, "secret.set", secret, new_value=changes.value is not None, **details)
        notify_pages(actor.workspace.id)
        saved = find_secret(actor, name)
    return Outcome(saved, deliver_to(affected))


def delete_secret(*, actor: Actor, secret: Secret) -> Outcome:
    actor.require(Ability.MANAGE_WORKSPACE)
    with transaction.atomic():
        note_change(actor.workspace.id)
        doomed = Secret.objects.filter(id=secret.id)
        affected = _sandboxes_with(secret) if doomed.select_for_update().exists() else []
        if doomed.delete()[0]:
            _take_out_of_presets(secret)
            audit(actor, "secret.delete", secret)
            notify_pages(actor.workspace.id)
    return Outcome(secret, deliver_to(affected))


def _lock_or_begin(actor: Actor, name: str, *, is_new: bool, edits_version: datetime | None) -> Secret:
    secrets = Secret.objects.filter(workspace=actor.workspace)
    secret = secrets.select_for_update(no_key=True).filter(name=name).first()
    if edits_version and not (secret and secret.saved_at == edits_version):
        raise ApiError(
            "conflict", f"The secret {name} has been changed since this page was opened. Reload the page."
        )
    if secret and is_new:
        message = (
            f"There is already a secret named {name}. Choose another name, or press Change on that secret."
        )
        raise ApiError("conflict", message, field="name")
    if not secret and secrets.count() >= MAX_SECRETS:
        raise ApiError("conflict", f"A workspace has at most {MAX_SECRETS} secrets. Delete one first.")
    return secret or Secret(workspace=actor.workspace, name=name)


def _sandboxes_with(secret: Secret) -> list[UUID]:
    return list(secret.sandboxes.exclude(state__in=GONE).values_list("id", flat=True))


def _set_value_and_hosts(secret: Secret, changes: SecretChanges) -> None:
    hosts = secret.hosts if changes.hosts is None else clean_hosts(changes.hosts)
    if (value := changes.value) is None:
        if not secret.encrypted_value:
            message = f"{secret.workspace} has no secret {secret}. A new one needs a value."
            raise ApiError("not_found", message, field="value")
        # Otherwise an admin could read a value, by sending it to a server of their own or into a sandbox.
        if secret.hosts and not (hosts and set(hosts) <= set(secret.hosts)):
            message = "To add a host, or to remove the last one, give the secret's value again."
            raise ApiError("invalid", message, field="value")
        value = decrypt(secret.encrypted_value)
    secret.encrypted_value = encrypt(clean_value(value, is_bound=bool(hosts)))
    secret.hosts = hosts


def _set_who_may_attach(actor: Actor, secret: Secret, changes: SecretChanges) -> bool:
    """Returns whether that has changed."""
    before = (secret.attachable_by, secret.for_agents)
    if changes.attachable_by is not None:
        words = set(" ".join(changes.attachable_by).replace(",", " ").lower().split())
        secret.for_developers = "developers" in words
        secret.people.set(_developers_named(actor, words - {"admins", "developers"}))
    if changes.agents is not None:
        secret.for_agents = changes.agents
    secret.save(update_fields=["for_developers", "for_agents"])
    return (secret.attachable_by, secret.for_agents) != before


def _detach_the_unentitled(secret: Secret) -> list[str]:
    """Takes the secret from the sandboxes to which someone attached it who now may not, and returns their names."""
    admins = secret.workspace.memberships.filter(role__in=(Role.OWNER, Role.ADMIN)).values("user")
    entitled = secret.attachments.all() if secret.for_agents else secret.attachments.filter(is_by_agent=False)
    if not secret.for_developers:
        entitled = entitled.filter(
            Q(developer=None) | Q(developer__in=secret.people.all()) | Q(developer__in=admins)
        )

    lost = secret.attachments.exclude(id__in=entitled.values("id"))
    names = sorted(lost.exclude(sandbox__state__in=GONE).values_list("sandbox__name", flat=True))
    lost.delete()
    return names


def _take_out_of_presets(secret: Secret) -> None:
    for preset in secret.workspace.presets.filter(options__secrets__contains=[secret.name]):
        preset.options["secrets"].remove(secret.name)
        preset.save(update_fields=["options"])


def _developers_named(actor: Actor, addresses: set[str]) -> list[User]:
    creators = actor.workspace.memberships.filter(role__in=(Role.OWNER, Role.ADMIN, Role.DEVELOPER))
    users = {each.user.email: each.user for each in creators.select_related("user")}
    if unknown := addresses - users.keys():
        message = f"{quoted(min(unknown))} is not `admins`, `developers` or a developer of {actor.workspace}."
        raise ApiError("invalid", message, field="attachable_by")
    return [users[address] for address in addresses]


def _ensure_authority(actor: Actor) -> None:
    """An authority whose key was lost with the installation's secret key is replaced."""
    stored = SecretAuthority.objects.filter(pk=actor.workspace.id).first()
    if not (stored and decrypt_unless_lost(stored.encrypted_key)):
        made = new_authority(f"Sandglass secrets {uuid4().hex}")
        SecretAuthority(
            workspace=actor.workspace, certificate=made.certificate, encrypted_key=encrypt({"pem": made.key})
        ).save()
