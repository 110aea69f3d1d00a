"""The forms for a new token, and for rotating one."""

from typing import Any

from django import forms

from common.amounts import parse_amount
from common.forms.base import Form
from common.forms.fields import ParsedField, TextField
from common.forms.widgets import Cards, TextInput
from common.names import clean_title
from workspaces.models import Scope
from workspaces.tokens.issuing import DEFAULT_LIFETIME

_LIFETIMES = {"7d": "7 days", "30d": "30 days", "90d": "90 days", "365d": "A year", "never": "Never"}
_SCOPES = {
    Scope.READ_ONLY: "Sees what the role may see, and changes nothing.",
    Scope.EXEC: "Runs commands and moves files in existing sandboxes.",
    Scope.AGENT: "Creates sandboxes, and reaches only its own.",
    Scope.FULL: "Does all that the role may do.",
}


class TokenFields(Form):
    error_fields = {"expiry": "expires_in"}

    name = TextField(check=clean_title, widget=TextInput("What the token is for"))
    expires_in = forms.ChoiceField(label="Expires after", choices=_LIFETIMES, initial=DEFAULT_LIFETIME)
    spend_cap = ParsedField(parse_amount, required=False, widget=TextInput("None", inputmode="decimal"))
    scope = forms.ChoiceField(
        choices=Scope.choices,
        initial=Scope.FULL,
        widget=Cards(_SCOPES),
    )


class NewTokenForm(TokenFields):
    # The workspace that the page showed, since another tab may have switched to a different one.
    workspace = TextField(widget=forms.HiddenInput)

    def __init__(self, data: Any = None, **options: Any) -> None:
        super().__init__(data, **options)
        hint = "No token can do more than your role allows. Only a full token reaches your other workspaces."
        self.fields["scope"].help_text = hint


class RotationForm(Form):
    grace = TextField(required=False, widget=forms.HiddenInput)
