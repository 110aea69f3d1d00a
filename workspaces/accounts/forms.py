"""The forms for a person's time zone, and for a new workspace."""

from typing import Any

from django import forms

from common.forms.base import EditForm, Form
from common.forms.fields import TextField
from common.forms.widgets import TextInput
from common.names import clean_name
from workspaces.accounts.actions import time_zones
from workspaces.models import User


class TimeZoneForm(EditForm):
    time_zone = forms.ChoiceField(choices=lambda: [(zone, zone) for zone in time_zones()])

    def __init__(self, data: Any = None, *, user: User) -> None:
        super().__init__(data, initial={"time_zone": user.time_zone})


class NewWorkspaceForm(Form):
    name = TextField(
        check=clean_name,
        widget=TextInput("platform-team", autofocus=True),
        help_text="Use letters, digits and hyphens.",
    )
