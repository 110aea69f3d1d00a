"""The filters of the Sandboxes page, and what its Start, Pause, Stop and Delete buttons send."""

import contextlib
from datetime import datetime

from django import forms
from django.db.models import Q

from common.errors import ApiError
from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import TextInput
from common.labels import parse_label
from sandboxes.lifecycle.actions import delete_sandbox, pause_sandbox, start_sandbox, stop_sandbox
from sandboxes.models import GONE, State
from workspaces.members.emails import clean_email
from workspaces.web.pages import PAGE_ROWS

STATE_FILTERS = {
    "all": ~Q(state__in=GONE),
    "running": Q(state__in=[State.RUNNING, State.STOPPING])
    | Q(state=State.STARTING, drive_wait__isnull=True),
    "waiting": Q(state=State.STARTING, drive_wait__isnull=False),
    "paused": Q(state__in=[State.PAUSING, State.PAUSED]),
    "stopped": Q(state__in=[State.STOPPED, State.FAILED]),
    "deleted": Q(state__in=GONE),
}
ACTIONS = {"start": start_sandbox, "pause": pause_sandbox, "stop": stop_sandbox, "delete": delete_sandbox}


def parse_period(text: str) -> tuple[datetime, datetime]:
    with contextlib.suppress(ValueError):
        start, end = map(datetime.fromisoformat, text.split("/"))
        if start.tzinfo and end.tzinfo and start.year >= 2000 and start < end and end.year < 3000:
            return start, end
    raise ApiError(
        "invalid", "Write two times with a slash between, like 2030-01-01T09:00Z/2030-01-01T10:00Z."
    )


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
        widget=TextInput("Name, creator, size or label", type="search", **{"data-own": True}),
    )
    label = TextField(check=parse_label, required=False, widget=forms.HiddenInput)
    person = TextField(check=clean_email, required=False, widget=forms.HiddenInput)
    during = TextField(check=parse_period, required=False, widget=forms.HiddenInput)
    sort = TextField(required=False, widget=forms.HiddenInput)


class SelectedSandboxes(forms.Field):
    widget = forms.MultipleHiddenInput

    def validate(self, value: list[str]) -> None:
        if not 0 < len(value or []) <= PAGE_ROWS:
            raise forms.ValidationError(f"Select 1 to {PAGE_ROWS} sandboxes.")


class SandboxActionForm(Form):
    action = forms.ChoiceField(choices={name: name for name in ACTIONS}, widget=forms.HiddenInput)
    sandbox = SelectedSandboxes()
