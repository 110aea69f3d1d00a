"""Changes the network policy of a sandbox or a workspace. Running sandboxes get the change immediately."""

import contextlib
from collections.abc import Sequence

from django.db import transaction

from common.errors import ApiError
from common.notifications import notify_pages
from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.access import require_control, workspace_policy_of
from sandboxes.developers.limits import refuse_if_held_to_presets
from sandboxes.hosts.client import call_host
from sandboxes.locks import locked
from sandboxes.models import Sandbox, State, WorkspacePolicy
from sandboxes.network.policies import check_permitted, describe, widened
from sandboxes.network_policy import policy_of
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

_WITH_MACHINE = (State.STARTING, State.RUNNING)


def set_network(
    *, actor: Actor, sandbox: Sandbox, policy: NetworkPolicy | None, only_if_unchanged: bool = False
) -> Sandbox:
    """None restores the workspace's default. If the host cannot be reached, the sandbox keeps its old policy.

    With `only_if_unchanged`, the change is refused if the stored policy is no longer the one that `sandbox` has.
    """
    require_control(actor, sandbox)
    refuse_if_held_to_presets(actor, "change a sandbox's network")
    check_permitted(policy, WorkspacePolicy.objects.get(pk=actor.workspace.id))

    # The host is told first, so a failure saves nothing. The sweep reverts a policy that a host has and the database
    # lacks.
    proposed = Sandbox.objects.get(id=sandbox.id)
    proposed.network = policy and policy.model_dump()
    try:
        _apply(proposed)
    except ApiError as error:
        raise ApiError(error.code, f"The network of {sandbox} was not changed. {error.message}") from None

    with locked(sandbox.id) as current:
        if current.is_gone:
            raise ApiError("conflict", f"The sandbox {current} is {current.state}.")
        is_outdated = only_if_unchanged and current.network != sandbox.network
        if not is_outdated:
            current.network = proposed.network
            current.save(update_fields=["network"])
            audit(actor, "sandbox.network", current, network=describe(policy) if policy else "default")
            notify_pages(current.workspace_id)

    # Apply what is stored: the change may be refused, the sweep may have reverted it, or another run may have begun.
    with contextlib.suppress(ApiError):
        _apply(current)
    if is_outdated:
        raise _changed_meanwhile()
    return current


def allow_more(*, actor: Actor, sandbox: Sandbox, entries: Sequence[str]) -> Sandbox:
    """Adds to the policy that is in force. The sandbox then has a policy of its own, unless nothing was missing."""
    require_control(actor, sandbox)
    before = policy_of(sandbox, workspace_policy_of(actor))
    if (policy := widened(before, entries)) == before:
        return sandbox
    return set_network(actor=actor, sandbox=sandbox, policy=policy, only_if_unchanged=True)


def set_default_network(
    *, actor: Actor, policy: NetworkPolicy, enforced: bool, replacing: WorkspacePolicy | None = None
) -> bool:
    """Returns whether every host got the change. The sweep updates the other hosts once they answer.

    With `replacing`, the change is refused if the stored default is no longer that one.
    """
    actor.require(Ability.MANAGE_WORKSPACE)
    stored = WorkspacePolicy.objects.filter(pk=actor.workspace.id)
    if replacing:
        stored = stored.filter(network=replacing.network, network_enforced=replacing.network_enforced)

    with transaction.atomic():
        if not stored.update(network=policy.model_dump(), network_enforced=enforced):
            raise _changed_meanwhile()
        audit(actor, "workspace.network", actor.workspace, network=describe(policy), enforced=enforced)
        notify_pages(actor.workspace.id)

    silent: set[int] = set()
    running = Sandbox.objects.filter(workspace=actor.workspace, state__in=_WITH_MACHINE)
    for sandbox in running.select_related("disk__host", "workspace__policy"):
        try:
            if sandbox.disk.host_id not in silent:
                _apply(sandbox)
        except ApiError:
            silent.add(sandbox.disk.host_id)
    return not silent


def _changed_meanwhile() -> ApiError:
    cause = "Someone else has just changed the network policy, so nothing was saved."
    return ApiError("conflict", cause, page_advice="Reload the page to see the new policy.", field="network")


def _apply(sandbox: Sandbox) -> None:
    if sandbox.state not in _WITH_MACHINE or sandbox.is_waiting or not sandbox.run_id:
        return

    policy = policy_of(sandbox)
    try:
        with call_host(sandbox.host) as host:
            host.set_network(sandbox.run_id, policy)
    except ApiError as error:
        if error.code != "not_running":
            raise
