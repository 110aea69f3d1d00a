"""The routes for the workspace's rules."""

from ninja import Router, Status
from pydantic import BaseModel, Field, StrictFloat

from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.access import workspace_policy_of
from sandboxes.network.actions import set_default_network
from sandboxes.network.api import NewNetwork
from sandboxes.network.policies import parse_policy
from sandboxes.rules import actions
from workspaces.web.api import ApiRequest, Body

router = Router(tags=["Workspace"])


class NewDefaultNetwork(NewNetwork):
    enforced: bool = False


class WorkspacePolicySchema(BaseModel):
    network: NetworkPolicy
    network_enforced: bool
    max_running_sandboxes: int
    max_concurrent_commands: int
    max_frozen_gib: int
    longest_lifetime_seconds: int
    presets_only: bool
    agents_share_previews: bool


class RuleChanges(Body):
    """An omitted rule stays unchanged."""

    longest_lifetime: StrictFloat | str | None = Field(None, description="From `8h` to `30d`.")
    presets_only: bool | None = Field(None, description="Whether developers can create only from presets.")
    agents_share_previews: bool | None = Field(
        None,
        description="Whether an owner's or admin's agent token can make share links and public previews.",
    )


@router.get(
    "/workspace/rules",
    response=WorkspacePolicySchema,
    summary="Show the workspace's limits and rules",
)
def show_workspace_policy(request: ApiRequest) -> WorkspacePolicySchema:
    workspace_policy = workspace_policy_of(request.auth)
    return WorkspacePolicySchema(
        network=NetworkPolicy.model_validate(workspace_policy.network),
        network_enforced=workspace_policy.network_enforced,
        max_running_sandboxes=workspace_policy.running_limit,
        max_concurrent_commands=workspace_policy.command_limit,
        max_frozen_gib=workspace_policy.frozen_limit_gib,
        longest_lifetime_seconds=workspace_policy.max_ttl_seconds,
        presets_only=workspace_policy.presets_only,
        agents_share_previews=workspace_policy.agents_share_previews,
    )


@router.put(
    "/workspace/network",
    response={200: WorkspacePolicySchema, 202: WorkspacePolicySchema},
    summary="Change the workspace's network default",
)
def change_default_network(request: ApiRequest, payload: NewDefaultNetwork) -> Status[WorkspacePolicySchema]:
    """The response is 202 if a host did not answer. That host's sandboxes get the new default once it answers."""
    policy = parse_policy(payload.mode, payload.allow) or NetworkPolicy()
    has_reached_all = set_default_network(actor=request.auth, policy=policy, enforced=payload.enforced)
    return Status(200 if has_reached_all else 202, show_workspace_policy(request))


@router.patch("/workspace/rules", response=WorkspacePolicySchema, summary="Change the workspace's rules")
def change_rules(request: ApiRequest, payload: RuleChanges) -> WorkspacePolicySchema:
    actions.set_rules(actor=request.auth, **dict(payload))
    return show_workspace_policy(request)
