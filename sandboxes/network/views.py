"""A sandbox's Network tab, and the workspace's default."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.views.decorators.http import require_POST

from common.errors import ApiError
from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.access import find_sandbox, workspace_policy_of
from sandboxes.network.actions import set_default_network, set_network
from sandboxes.network.blocked import blocked_connections_of
from sandboxes.network.policies import describe, parse_policy
from sandboxes.network_policy import policy_of
from workspaces.auth.roles import Ability
from workspaces.web.pages import PageRequest, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found, workspace_policy = find_sandbox(request.actor, sandbox), workspace_policy_of(request.actor)
    context: dict[str, Any] = {
        "sandbox": found,
        "tab": "network",
        "rules": workspace_policy,
        "policy": policy_of(found, workspace_policy),
        "chosen": found.network or {"mode": "default"},
        "default": describe(NetworkPolicy.model_validate(workspace_policy.network)),
    }
    try:
        context["refused"] = blocked_connections_of(found)
    except ApiError as error:
        context["error"] = error
    return render_page(request, "sandboxes/network/network.html", context)


@require_POST
@workspace_page
def change(request: PageRequest, sandbox: str) -> HttpResponse:
    found = set_network(
        actor=request.actor, sandbox=find_sandbox(request.actor, sandbox), policy=policy_from(request.POST)
    )
    messages.success(request, f"The network of {found} is now {describe(policy_of(found))}.")
    return stay(request, "network", request.actor.workspace.name, found.id)


@workspace_page
def workspace_default(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_WORKSPACE)
    if request.method == "POST":
        has_reached_all = set_default_network(
            actor=actor,
            policy=policy_from(request.POST) or NetworkPolicy(),
            enforced="enforced" in request.POST,
        )
        if has_reached_all:
            messages.success(request, "Saved. Running sandboxes follow it already.")
        else:
            messages.warning(request, "Saved. A host did not answer, and its sandboxes follow once it does.")
        return stay(request, "workspace_rules", actor.workspace.name)

    workspace_policy = workspace_policy_of(actor)
    return render_page(
        request,
        "sandboxes/network/workspace_policy.html",
        {"rules": workspace_policy, "chosen": workspace_policy.network, "tab": "rules"},
    )


def policy_from(form: QueryDict) -> NetworkPolicy | None:
    """The form keeps its list while another mode is chosen."""
    mode = form.get("network")
    return parse_policy(mode, form.getlist("allow") if mode == "allow" else [])
