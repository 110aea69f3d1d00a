"""Changes the network policy of a sandbox or a workspace, at once for whatever is running."""

from django.db import transaction

from common.nudges import nudge
from common.refusals import Refusal
from hypervisor.api.messages import NetworkPolicy
from sandboxes.hosts.calls import calling
from sandboxes.lifecycle.transitions import locked
from sandboxes.models import Rules, Sandbox, State
from sandboxes.network import check_permitted, describe, policy_of
from workspaces.actors import Actor
from workspaces.audit import audit
from workspaces.roles import Ability


def set_network(*, actor: Actor, sandbox: Sandbox, policy: NetworkPolicy | None) -> Sandbox:
    """None goes back to the workspace's default."""
    actor.require(Ability.MANAGE_SANDBOXES)
    check_permitted(policy, Rules.objects.get(pk=actor.workspace.id))
    with locked(sandbox.id) as sandbox:
        if sandbox.is_gone:
            raise Refusal("conflict", f"The sandbox {sandbox} is {sandbox.state}.")
        sandbox.network = policy and policy.model_dump()
        sandbox.save(update_fields=["network"])
        audit(actor, "sandbox.network", sandbox, network=describe(policy) if policy else "default")
        nudge(sandbox.workspace_id)

    _apply(sandbox)
    return sandbox


def set_default_network(*, actor: Actor, policy: NetworkPolicy, enforced: bool) -> bool:
    """Says whether every host heard. The sweep brings the others into line once they answer."""
    actor.require(Ability.MANAGE_WORKSPACE)
    with transaction.atomic():
        Rules.objects.filter(pk=actor.workspace.id).update(
            network=policy.model_dump(), network_enforced=enforced
        )
        audit(actor, "workspace.network", actor.workspace, network=describe(policy), enforced=enforced)
        nudge(actor.workspace.id)

    silent: set[int] = set()
    running = Sandbox.objects.filter(workspace=actor.workspace, state=State.RUNNING)
    for sandbox in running.select_related("host", "workspace__rules"):
        try:
            if sandbox.host_id not in silent:
                _apply(sandbox)
        except Refusal:
            silent.add(sandbox.host_id)
    return not silent


def _apply(sandbox: Sandbox) -> None:
    if sandbox.state == State.RUNNING and sandbox.run_id:
        policy = policy_of(sandbox)
        with calling(sandbox.host) as host:
            host.set_network(sandbox.run_id, policy)
