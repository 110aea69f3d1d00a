"""What the Terminal tab sends to close a terminal, and to share one."""

from typing import Any

from django import forms

from common.forms.base import Form
from common.forms.fields import TextField
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability, addresses_with


class CloseTerminalForm(Form):
    id = TextField(label="Terminal")


class ShareTerminalForm(Form):
    terminal = forms.CharField(
        widget=forms.HiddenInput, error_messages={"required": "Open a terminal first."}
    )
    person = forms.ChoiceField(label="Show this terminal to", help_text="They also see its recent output.")
    may_type = forms.BooleanField(label="Let them type", required=False)

    def __init__(self, data: Any = None, *, actor: Actor) -> None:
        super().__init__(data)
        colleagues = sorted(set(addresses_with(actor.workspace, Ability.USE_SANDBOXES)) - {actor.user.email})
        self.fields["person"].choices = [(email, email) for email in colleagues]  # type: ignore[attr-defined]
