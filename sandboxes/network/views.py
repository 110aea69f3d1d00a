"""A sandbox's Network tab."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from common.errors import ApiError
from sandboxes.access import find_sandbox, require_control, workspace_policy_of
from sandboxes.network.actions import allow_more, set_network
from sandboxes.network.blocked import blocked_connections_of, remedy_for
from sandboxes.network.forms import AllowDestinationForm, SandboxNetworkForm
from sandboxes.network.policies import describe
from sandboxes.network_policy import policy_of
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest, sandbox: str) -> HttpResponse:
    found, workspace_policy = find_sandbox(request.actor, sandbox), workspace_policy_of(request.actor)
    context: dict[str, Any] = {
        "sandbox": found,
        "tab": "network",
        "workspace_policy": workspace_policy,
        "policy": (policy := policy_of(found, workspace_policy)),
        "secrets": found.secrets.all() if found.has_had_secrets else [],
        "form": SandboxNetworkForm(sandbox=found, workspace_policy=workspace_policy),
    }
    try:
        context["blocked"] = [
            entry | {"remedy": remedy_for(entry, policy, workspace_policy)}
            for entry in blocked_connections_of(found)
        ]
    except ApiError as error:
        context["error"] = error
    return render_page(request, "sandboxes/network/network.html", context)


@require_POST
@workspace_page
def change(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    require_control(actor, found)
    form = submitted(request, SandboxNetworkForm, sandbox=found, workspace_policy=workspace_policy_of(actor))

    found = set_network(actor=actor, sandbox=found, policy=form.policy(), only_if_unchanged=True)
    messages.success(request, f"The network policy of {found} is now {describe(policy_of(found))}.")
    return stay(request, "network", actor.workspace.name, found.id)


@require_POST
@workspace_page
def allow(request: PageRequest, sandbox: str) -> HttpResponse:
    actor, found = request.actor, find_sandbox(request.actor, sandbox)
    require_control(actor, found)
    destination = submitted(request, AllowDestinationForm).cleaned_data["destination"]
    allow_more(actor=actor, sandbox=found, entries=[destination])
    address, has_port, _ = destination.partition(":")
    opened = f"every port and every site at {address}" if has_port else destination
    messages.success(request, f"{found} can now reach {opened}.")
    return stay(request, "network", actor.workspace.name, found.id)
