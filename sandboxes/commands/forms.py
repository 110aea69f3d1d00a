"""The forms of a sandbox's Commands tab."""

from typing import Any

from django import forms

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import Textarea
from sandboxes.models import Sandbox, State


class RunCommandForm(Form):
    # A text area, because a one-line input would join the lines of a pasted script.
    command = TextField(
        strip=False,
        widget=Textarea(
            "Run a command in /workspace", rows=1, title="Enter runs the command. Shift+Enter adds a line."
        ),
        error_messages={"required": "Type a command to run."},
    )

    def __init__(self, data: Any = None, *, sandbox: Sandbox) -> None:
        super().__init__(data)
        self.can_run = sandbox.state == State.RUNNING or sandbox.sharing.start_on_connect
        self.fields["command"].widget.attrs["disabled"] = not (self.can_run or self.is_bound)


class ViewerForm(Form):
    """Which command the tab shows when its path names none."""

    # A refresh sends the command that is in view, so that the view stays on it.
    shown = forms.UUIDField(required=False)
    follow = forms.BooleanField(required=False)
    cursor = forms.CharField(required=False)
