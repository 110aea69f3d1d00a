"""The form for the workspace's rules."""

from typing import Any

from django import forms

from common.forms.base import EditForm
from common.forms.fields import PresetField
from common.quantities import format_seconds
from sandboxes.models import WorkspacePolicy
from sandboxes.rules.actions import parse_longest_lifetime


class RulesForm(EditForm):
    longest_lifetime = PresetField(
        {"8h": "8h", "1d": "1d", "7d": "7d", "30d": "30d"},
        example="3d",
        check=parse_longest_lifetime,
        help_text="How long a sandbox can be made or extended to last. A new one gets 8h unless it asks for more.",
    )
    presets_only = forms.BooleanField(
        label="Hold developers to presets",
        required=False,
        help_text="They then choose only a sandbox's name, branch and variables.",
    )
    agents_share_previews = forms.BooleanField(
        label="Let agents share previews",
        required=False,
        help_text="An owner's or admin's agent token can then make share links, and make a preview public.",
    )

    def __init__(self, data: Any = None, *, policy: WorkspacePolicy) -> None:
        stored = {
            "longest_lifetime": format_seconds(policy.max_ttl_seconds),
            "presets_only": policy.presets_only,
            "agents_share_previews": policy.agents_share_previews,
        }
        super().__init__(data, initial=stored)
