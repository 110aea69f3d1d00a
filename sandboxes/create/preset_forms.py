"""The forms that use a preset and change one."""

import copy
from functools import partial
from typing import Any

from django import forms
from django.http import QueryDict

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import Checkboxes, TextInput
from common.labels import format_labels, parse_edited_labels
from sandboxes.create.forms import NewSandboxForm
from sandboxes.drives.fields import rows_of
from sandboxes.presets.access import options_of
from sandboxes.presets.models import Preset
from workspaces.auth.actors import Actor


class UsePresetForm(Form):
    """Has what even a developer who is held to presets chooses."""

    def __init__(self, data: Any = None, *, preset: Preset) -> None:
        super().__init__(data)
        names = ["name", *(["branch"] if "repo" in preset.options else []), "env"]
        self.fields = {name: copy.deepcopy(NewSandboxForm.base_fields[name]) for name in names}

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value}


class EditPresetForm(NewSandboxForm):
    prominent = (*NewSandboxForm.prominent, "description", "unset", "version")

    description = TextField(required=False, widget=TextInput("For work on the web app"))
    unset = forms.MultipleChoiceField(label="Remove variables", required=False, widget=Checkboxes)
    # When the preset that the page shows was saved.
    version = forms.DateTimeField(widget=forms.HiddenInput)

    def __init__(self, data: Any = None, *, actor: Actor, preset: Preset) -> None:
        options = options_of(preset)
        super().__init__(data or _as_posted(preset, options), actor=actor, is_draft=not data)
        del self.fields["name"]
        self.fields["labels"].parse = partial(parse_edited_labels, options.get("labels", {}))  # type: ignore[attr-defined]
        self.offer("unset", {name: name for name in sorted(options.get("env", {}))})
        # A size that has no room just now can still be saved.
        self.fields["size"].widget.sizes = {name: each.blocked_by(None) for name, each in self.sizes.items()}

    def options(self) -> dict[str, Any]:
        own = ("description", "unset", "version")
        return {name: value for name, value in super().options().items() if name not in own}


def _as_posted(preset: Preset, options: dict[str, Any]) -> QueryDict:
    values = options | {
        "description": preset.description,
        "version": preset.saved_at.isoformat(),
        "env": "",
        "labels": format_labels(options.get("labels", {})),
        "mounts": [value for row in rows_of(options.get("mounts", {})) for value in row],
        "network": "allow" if "allow" in options else options.get("network", ""),
        "allow": "\n".join(options.get("allow", [])),
        "push": "" if options.get("push", True) else "no",
        "persistent_ttl": options.get("ttl", ""),
    }
    data = QueryDict(mutable=True)
    for name, value in values.items():
        data.setlist(name, value if isinstance(value, list) else [str(value)])
    return data
