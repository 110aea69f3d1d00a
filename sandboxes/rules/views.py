"""The Workspace page's Rules tab."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.http import require_POST

from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.access import workspace_policy_of
from sandboxes.models import WorkspacePolicy
from sandboxes.network.actions import set_default_network
from sandboxes.network.forms import DefaultNetworkForm
from sandboxes.rules import actions
from sandboxes.rules.forms import RulesForm
from workspaces.auth.roles import Ability
from workspaces.web.forms import submitted
from workspaces.web.pages import PageRequest, render_page, stay, workspace_page


@workspace_page
def show(request: PageRequest) -> HttpResponse:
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
        "rules_form": RulesForm(policy=workspace_policy),
        "workspace_policy": workspace_policy,
        "form": DefaultNetworkForm(workspace_policy=workspace_policy),
    }
    return render_page(request, "sandboxes/rules/rules.html", context)


@require_POST
@workspace_page
def change(request: PageRequest) -> HttpResponse:
    actor = request.actor
    actor.require(Ability.MANAGE_WORKSPACE)
    with transaction.atomic():
        policy = WorkspacePolicy.objects.select_for_update(no_key=True).get(pk=actor.workspace.id)
        actions.set_rules(actor=actor, **submitted(request, RulesForm, policy=policy).edits())
    messages.success(request, "Saved.")
    return stay(request, "workspace_rules", actor.workspace.name)
