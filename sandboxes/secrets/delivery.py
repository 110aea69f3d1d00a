"""Gives hosts the values that their egress proxies need, and audits the uses that they report."""

import contextlib
from collections.abc import Collection
from uuid import UUID

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from common.encryption import decrypt
from common.errors import ApiError
from common.names import printable
from common.notifications import notify_pages
from hypervisor.protocol.messages import BoundSecret, Secrets, SecretUse
from sandboxes.hosts.client import call_host
from sandboxes.models import Host, Run, Sandbox, WorkspacePolicy
from sandboxes.secrets.certificates import Authority, issue_certificate
from sandboxes.secrets.models import Secret, SecretAuthority
from sandboxes.secrets.values import name_and_port
from workspaces.audit.log import audit


def note_change(workspace_id: UUID) -> None:
    """Call this in the transaction that makes the change, and before it locks any secret."""
    WorkspacePolicy.objects.filter(pk=workspace_id).update(secrets_version=F("secrets_version") + 1)


def secrets_for_host(sandbox: Sandbox) -> Secrets:
    if not sandbox.has_had_secrets:
        return Secrets()

    # The version is read first, so it is never newer than the secrets that go with it.
    version = _version_in(sandbox.workspace_id)
    bound = [
        BoundSecret(
            id=secret.id,
            placeholder=secret.placeholder,
            value=decrypt(secret.encrypted_value),
            hosts=list(map(name_and_port, secret.hosts)),
        )
        for secret in Secret.objects.filter(sandboxes=sandbox.id).exclude(hosts=[])
    ]
    if not bound:
        return Secrets(version=version)

    stored = SecretAuthority.objects.get(pk=sandbox.workspace_id)
    names = sorted({name for secret in bound for name, _ in secret.hosts})
    certificate = issue_certificate(
        Authority(stored.certificate, decrypt(stored.encrypted_key)["pem"]), names
    )
    return Secrets(version=version, bound=bound, authority=stored.certificate, certificate=certificate)


def deliver_to(sandbox_ids: Collection[UUID]) -> bool:
    """Returns whether every host got the change. The sweep updates the other hosts once they answer."""
    silent: set[int] = set()
    for run in Run.objects.filter(sandbox__in=sandbox_ids, ended_at=None).select_related("sandbox", "host"):
        try:
            if run.host_id not in silent:
                _deliver(run.host, run)
        except ApiError as error:
            if error.code != "not_running":
                silent.add(run.host_id)
    return not silent


def catch_up(sandbox: Sandbox, run: Run, sent: Secrets) -> None:
    """A change finds no run on the host while a start waits for its image. The sweep mends a failure here."""
    if sandbox.has_had_secrets and _version_in(sandbox.workspace_id) != sent.version:
        with contextlib.suppress(ApiError):
            _deliver(sandbox.host, run)


def restore_secrets(host: Host, run: Run, version_on_host: int | None) -> None:
    """For the sweep, which has loaded the run's sandbox and its workspace's policy after the host's report."""
    policy = run.sandbox.workspace.policy
    if not run.sandbox.has_had_secrets or version_on_host == policy.secrets_version:
        return
    if version_on_host and policy.secrets_version < version_on_host < 2**62:
        # The database has been restored from a backup, and the host would ignore its versions.
        behind = WorkspacePolicy.objects.filter(pk=policy.pk, secrets_version__lt=version_on_host)
        behind.update(secrets_version=version_on_host + 1)
    _deliver(host, run)


def audit_uses(host: Host, uses: list[SecretUse]) -> None:
    """A host is believed only about its own sandboxes."""
    if not uses:
        return
    sandboxes = Sandbox.objects.filter(disk__host=host).select_related("workspace")
    own = sandboxes.in_bulk({use.sandbox_id for use in uses})
    with transaction.atomic():
        for use in (use for use in uses if use.sandbox_id in own):
            _audit_use(own[use.sandbox_id], use)
    with call_host(host) as client:
        client.settle_secret_uses(uses)


def _version_in(workspace_id: UUID) -> int:
    return WorkspacePolicy.objects.values_list("secrets_version", flat=True).get(pk=workspace_id)


def _deliver(host: Host, run: Run) -> None:
    secrets = secrets_for_host(run.sandbox)
    with call_host(host) as client:
        client.set_secrets(run.id, secrets)


def _audit_use(sandbox: Sandbox, use: SecretUse) -> None:
    secret = Secret.objects.filter(id=use.secret_id, workspace=sandbox.workspace_id)
    name = secret.values_list("name", flat=True).first()
    # A secret that is being changed is not waited for.
    free = secret.select_for_update(no_key=True, skip_locked=True).values_list("id", flat=True)
    Secret.objects.filter(id__in=list(free)).update(last_used_at=timezone.now())
    audit(sandbox.workspace, "secret.use", sandbox, secret=name, host=printable(use.host))
    notify_pages(sandbox.workspace_id)
