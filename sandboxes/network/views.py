"""A sandbox's Network tab, and the workspace's default."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from common.errors import ApiError
from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.access import find_sandbox, workspace_policy_of
from sandboxes.network.actions import set_default_network, set_network
from sandboxes.network.blocked import blocked_connections_of
from sandboxes.network.forms import DefaultNetworkForm, SandboxNetworkForm
from sandboxes.network.policies import describe
from sandboxes.network_policy import policy_of
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found, workspace_policy = find_sandbox(request.actor, sandbox), workspace_policy_of(request.actor)
    context: dict[str, Any] = {
        "sandbox": found,
        "tab": "network",
        "workspace_policy": workspace_policy,
        "policy": policy_of(found, workspace_policy),
        "form": SandboxNetworkForm(sandbox=found, workspace_policy=workspace_policy),
    }
    try:
        context["blocked"] = blocked_connections_of(found)
    except ApiError as error:
        context["error"] = error
    return render_page(request, "sandboxes/network/network.html", context)


@require_POST
@workspace_page
def change(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    actor.require(Ability.MANAGE_SANDBOXES)
    form = submitted(request, SandboxNetworkForm, sandbox=found, workspace_policy=workspace_policy_of(actor))

    found = set_network(actor=actor, sandbox=found, policy=form.policy(), only_if_unchanged=True)
    messages.success(request, f"The network policy of {found} is now {describe(policy_of(found))}.")
    return stay(request, "network", actor.workspace.name, found.id)


@workspace_page
def workspace_default(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_WORKSPACE)
    workspace_policy = workspace_policy_of(actor)

    if request.method == "POST":
        form = submitted(request, DefaultNetworkForm, workspace_policy=workspace_policy)
        has_reached_all = set_default_network(
            actor=actor,
            policy=form.policy() or NetworkPolicy(),
            enforced=form.cleaned_data.get("enforced", workspace_policy.network_enforced),
            replacing=workspace_policy,
        )
        if has_reached_all:
            messages.success(request, "Saved. Running sandboxes follow the new policy already.")
        else:
            messages.warning(request, "Saved. A host did not answer, and its sandboxes follow once it does.")
        return stay(request, "workspace_rules", actor.workspace.name)

    context = {
        "tab": "rules",
        "workspace_policy": workspace_policy,
        "form": DefaultNetworkForm(workspace_policy=workspace_policy),
    }
    return render_page(request, "sandboxes/network/workspace_policy.html", context)
