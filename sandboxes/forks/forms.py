"""The form that forks a sandbox."""

from common.amounts import parse_whole_number
from common.forms.base import Form
from common.forms.fields import ParsedField, TextField
from common.forms.widgets import TextInput
from common.names import clean_name
from sandboxes.forks.actions import checked_count


class ForkForm(Form):
    count = ParsedField(
        lambda text: checked_count(parse_whole_number(text)),
        label="Number of forks",
        initial="1",
        widget=TextInput(inputmode="numeric"),
    )
    name = TextField(
        check=clean_name,
        required=False,
        widget=TextInput("attempt"),
        help_text="Several forks get a number after it. Leave this empty for generated names.",
    )
