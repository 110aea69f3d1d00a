"""What the Terminal tab sends to close a terminal."""

from common.forms.base import Form
from common.forms.fields import TextField


class CloseTerminalForm(Form):
    id = TextField(label="Terminal")
