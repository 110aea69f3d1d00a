"""The form that saves a snapshot."""

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import TextInput
from common.names import clean_name


class NewSnapshotForm(Form):
    name = TextField(label="Snapshot name", check=clean_name, widget=TextInput("ready-to-test"))
