"""The forms that create a drive and make one larger."""

from typing import Any

from django import forms

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import TextInput
from common.names import clean_name
from sandboxes.drives.actions import DEFAULT_GIB, parse_size
from sandboxes.hosts.placement import regions


class NewDriveForm(Form):
    error_fields = {"size": "size_gib"}

    name = TextField(check=clean_name, widget=TextInput("cache"))
    size_gib = TextField(
        label="Largest size, in GiB",
        check=parse_size,
        required=False,
        empty_value=None,
        widget=TextInput(str(DEFAULT_GIB), inputmode="numeric"),
        help_text="You pay only for the space that is used. A drive can grow later.",
    )

    def __init__(self, data: Any = None) -> None:
        super().__init__(data)
        if len(names := regions()) > 1:
            self.fields["region"] = forms.ChoiceField(choices=[(name, name) for name in names])


class GrowDriveForm(Form):
    error_fields = {"size": "size_gib"}

    size_gib = TextField(
        label="Largest size, in GiB",
        check=parse_size,
        widget=TextInput(inputmode="numeric"),
        help_text="A drive can only grow. It has its new size from the next start of a sandbox that writes to it.",
    )
