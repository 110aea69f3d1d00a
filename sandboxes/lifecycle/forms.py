"""The filters of the Sandboxes page, and what its Start, Stop and Delete buttons send."""

from django import forms
from django.db.models import Q

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import TextInput
from sandboxes.lifecycle.actions import delete_sandbox, start_sandbox, stop_sandbox
from sandboxes.models import GONE, State
from workspaces.web.pages import PAGE_ROWS

STATE_FILTERS = {
    "all": ~Q(state__in=GONE),
    "running": Q(state__in=[State.RUNNING, State.STOPPING])
    | Q(state=State.STARTING, drive_wait__isnull=True),
    "waiting": Q(state=State.STARTING, drive_wait__isnull=False),
    "stopped": Q(state__in=[State.STOPPED, State.FAILED]),
    "deleted": Q(state__in=GONE),
}
ACTIONS = {"start": start_sandbox, "stop": stop_sandbox, "delete": delete_sandbox}


class SandboxFilterForm(Form):
    state = forms.ChoiceField(
        choices={name: name for name in STATE_FILTERS},
        required=False,
        widget=forms.HiddenInput,
        error_messages={"invalid_choice": f"Choose one of {', '.join(STATE_FILTERS)}."},
    )
    q = TextField(
        label="Search",
        required=False,
        widget=TextInput("Name, creator or size", type="search", **{"data-own": True}),
    )


class SelectedSandboxes(forms.Field):
    widget = forms.MultipleHiddenInput

    def validate(self, value: list[str]) -> None:
        if not 0 < len(value or []) <= PAGE_ROWS:
            raise forms.ValidationError(f"Select 1 to {PAGE_ROWS} sandboxes.")


class SandboxActionForm(Form):
    action = forms.ChoiceField(choices={name: name for name in ACTIONS}, widget=forms.HiddenInput)
    sandbox = SelectedSandboxes()
