"""The form on a sandbox's Settings tab."""

from typing import Any

from django import forms

from common.forms.base import EditForm, Form
from common.forms.fields import ParsedField, TextField
from common.forms.widgets import Checkboxes, SecretTextarea, Segments, TextInput
from common.labels import format_labels, parse_edited_labels
from common.names import clean_name
from common.quantities import format_seconds
from sandboxes.commands.variables import parse_variables
from sandboxes.create.forms import idle_stop_field, on_start_field, require_idle_time
from sandboxes.create.widgets import SizeCards
from sandboxes.developers.limits import is_held_to_presets, limits_of, too_large_reason
from sandboxes.drives.access import visible_drives
from sandboxes.drives.fields import MountsField, rows_of
from sandboxes.hosts.placement import HostCapacity, list_size_availability
from sandboxes.models import MAX_DISK_GIB, OnExpiry, OnIdle, Sandbox
from sandboxes.options import parse_disk
from sandboxes.secrets.access import visible_secrets
from sandboxes.secrets.forms import secrets_field
from sandboxes.setup.running import on_start_of
from sandboxes.updates.actions import Changes
from workspaces.auth.actors import Actor


class ResizeForm(Form):
    size = TextField()


class SettingsForm(EditForm):
    error_fields = {"disk": "disk_gib"}

    name = TextField(check=clean_name)
    labels = TextField(
        required=False,
        widget=TextInput("team=web, project=checkout"),
        help_text="Usage so far keeps the labels that it had.",
    )
    idle_stop = idle_stop_field()
    on_idle = forms.ChoiceField(label="When it is idle", choices=OnIdle.choices, widget=Segments)
    on_expiry = forms.ChoiceField(label="When it expires", choices=OnExpiry.choices, widget=Segments)
    env = ParsedField(
        parse_variables,
        label="Add or replace variables",
        required=False,
        widget=SecretTextarea("API_KEY=…", rows=2),
        help_text="Enter one NAME=value on each line. New commands and terminals get them.",
    )
    on_start = on_start_field()
    disk_gib = TextField(
        label="Disk, in GiB",
        check=parse_disk,
        widget=TextInput(inputmode="numeric"),
        help_text=f"A disk can grow, to at most {MAX_DISK_GIB}.",
    )
    mounts = MountsField(label="Drives", required=False)

    def __init__(self, data: Any = None, *, actor: Actor, sandbox: Sandbox) -> None:
        self._actor, self._sandbox = actor, sandbox
        self._mounts = list(sandbox.mounts.select_related("drive"))
        stored = {
            "name": sandbox.name,
            "labels": format_labels(sandbox.labels),
            "idle_stop": format_seconds(sandbox.idle_stop_seconds) if sandbox.idle_stop_seconds else "",
            "on_idle": sandbox.on_idle,
            "on_expiry": sandbox.on_expiry,
            "on_start": on_start_of(sandbox),
            "size": sandbox.size.name,
            "disk_gib": str(sandbox.disk.size_gib),
            "mounts": rows_of({mount.path: mount.source for mount in self._mounts}),
            "unset": [],
            "secrets": sandbox.secret_names,
        }
        super().__init__(data, initial=stored)
        if field := self.fields.get("mounts"):
            field.widget.drives = list(visible_drives(actor).values_list("name", flat=True))

    def dynamic_fields(self) -> dict[str, forms.Field]:
        names = self._sandbox.variable_names
        unset = forms.MultipleChoiceField(
            label="Remove variables",
            choices=[(name, name) for name in names],
            required=False,
            widget=Checkboxes,
        )
        fields: dict[str, forms.Field] = {"unset": unset} if names else {}
        if not is_held_to_presets(self._actor):
            offered = {*visible_secrets(self._actor), *self._sandbox.secrets.all()}
            fields |= {"secrets": secrets_field(sorted(offered, key=str))} if offered else {}
            return fields | {"size": self._size_field()}
        for name in ("labels", "idle_stop", "on_idle", "on_expiry", "on_start", "disk_gib", "mounts"):
            del self.fields[name]
        return fields

    def changes(self) -> Changes:
        edits = self.edits()
        require_idle_time(edits.get("on_idle"), self.cleaned_data.get("idle_stop"))
        if "labels" in edits:
            before = self._sandbox.labels
            edits["labels"] = dict.fromkeys(before) | parse_edited_labels(before, edits["labels"])
        if "mounts" in edits:
            edits["mounts"] = dict.fromkeys(mount.path for mount in self._mounts) | edits["mounts"]
        if "secrets" in edits:
            edits["secrets"] = dict.fromkeys(self._sandbox.secret_names, False) | dict.fromkeys(
                edits["secrets"], True
            )
        edits["env"] = dict.fromkeys(edits.pop("unset", [])) | (edits.get("env") or {})
        return Changes(**edits)

    def _size_field(self) -> forms.ChoiceField:
        """What counts is whether the sandbox's own host is large enough, and not whether it has room just now."""
        limits, host, sizes = limits_of(self._actor), HostCapacity(self._sandbox.host), {}
        for each in list_size_availability(also=self._sandbox.size):
            reason = too_large_reason(limits, each.size)
            reason = reason or (None if host.is_large_enough_for(each.size) else "Its host is too small")
            sizes[each.size.name] = each.blocked_by(reason)
        field = forms.ChoiceField(choices=[(name, name) for name in sizes], widget=SizeCards)
        field.widget.sizes = sizes
        return field
