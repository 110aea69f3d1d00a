"""The form that saves a snapshot."""

from django import forms

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import TextInput
from common.names import clean_name


class NewSnapshotForm(Form):
    name = TextField(label="Snapshot name", check=clean_name, widget=TextInput("ready-to-test"))
    memory = forms.BooleanField(
        label="Keep its memory too",
        required=False,
        help_text="New sandboxes then begin with its processes running, and with any secrets that those hold.",
    )
