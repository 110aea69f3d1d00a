"""The fields for a network policy, and the forms that change a sandbox's policy or the workspace's default."""

from collections.abc import Mapping
from typing import Any, ClassVar

from django import forms

from common.forms.base import EditForm, Form
from common.forms.fields import TextField
from common.forms.widgets import Segments, Textarea
from hypervisor.protocol.messages import NetworkPolicy
from sandboxes.models import Sandbox, WorkspacePolicy
from sandboxes.network.policies import describe, parse_policy
from sandboxes.network.ready_lists import ready_lists

_MODES = {"open": "Open", "allow": "Allow-list", "none": "None"}


class NetworkModes(Segments):
    """Explains the mode that is selected. `default` describes the workspace's policy."""

    template_name = "sandboxes/network/modes.html"
    default = ""

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        return super().get_context(name, value, attrs) | {"default": self.default, "mode": value or ""}


class AllowedHosts(Textarea):
    """Has a button for each ready list, which adds that list's hosts."""

    template_name = "sandboxes/network/allowed_hosts.html"

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        return super().get_context(name, value, attrs) | {"lists": ready_lists()}


class AllowDestinationForm(Form):
    destination = TextField()


class NetworkFields(Form):
    conditions: ClassVar[Mapping[str, tuple[str, str | bool]]] = {"allow": ("network", "allow")}

    network = forms.ChoiceField(
        label="Network policy", choices={"": "Default", **_MODES}, required=False, widget=NetworkModes
    )
    allow = TextField(
        label="Allowed hosts",
        check=lambda text: parse_policy("allow", [text]),
        widget=AllowedHosts("example.com\n*.example.org", rows=4),
        help_text="Enter one host name or IPv4 range on each line. Other names do not resolve.",
    )

    def describe_default(self, workspace_policy: WorkspacePolicy) -> None:
        if field := self.fields.get("network"):
            field.widget.default = describe(NetworkPolicy.model_validate(workspace_policy.network))

    def policy(self) -> NetworkPolicy | None:
        return parse_policy(self.cleaned_data.get("network"), [self.cleaned_data.get("allow", "")])


class SandboxNetworkForm(NetworkFields, EditForm):
    def __init__(self, data: Any = None, *, sandbox: Sandbox, workspace_policy: WorkspacePolicy) -> None:
        super().__init__(data, initial=_initial(sandbox.network))
        self.describe_default(workspace_policy)

    def clean(self) -> None:
        self.require_unchanged("network", "allow")


class DefaultNetworkForm(NetworkFields, EditForm):
    network = forms.ChoiceField(label="Default network policy", choices=_MODES, widget=NetworkModes)
    enforced = forms.BooleanField(
        label="Enforce this policy", required=False, help_text="A sandbox can then only narrow the policy."
    )

    def __init__(self, data: Any = None, *, workspace_policy: WorkspacePolicy) -> None:
        stored = _initial(workspace_policy.network) | {"enforced": workspace_policy.network_enforced}
        super().__init__(data, initial=stored)

    def clean(self) -> None:
        self.require_unchanged("network", "allow", "enforced")


def _initial(network: dict[str, Any] | None) -> dict[str, Any]:
    if network is None:
        return {"network": "", "allow": ""}
    return {"network": network["mode"], "allow": "\n".join(network["allow"])}
