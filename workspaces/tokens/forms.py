"""The form for a new token."""

from django import forms

from common.amounts import parse_amount
from common.forms.base import Form
from common.forms.fields import ParsedField, TextField
from common.forms.widgets import Cards, TextInput
from common.names import clean_title
from workspaces.models import Scope
from workspaces.tokens.actions import DEFAULT_LIFETIME

_LIFETIMES = {"7d": "7 days", "30d": "30 days", "90d": "90 days", "365d": "A year", "never": "Never"}
_SCOPES = {
    Scope.READ_ONLY: "Sees what you see, and changes nothing.",
    Scope.EXEC: "Runs commands and moves files in existing sandboxes.",
    Scope.AGENT: "Creates sandboxes, and reaches only its own.",
    Scope.FULL: "Does all that you can, in each of your workspaces.",
}


class NewTokenForm(Form):
    error_fields = {"expiry": "expires_in"}

    # The workspace that the page showed, since another tab may have switched to a different one.
    workspace = TextField(widget=forms.HiddenInput)
    name = TextField(check=clean_title, widget=TextInput("What the token is for"))
    expires_in = forms.ChoiceField(label="Expires after", choices=_LIFETIMES, initial=DEFAULT_LIFETIME)
    spend_cap = ParsedField(parse_amount, required=False, widget=TextInput("None", inputmode="decimal"))
    scope = forms.ChoiceField(
        choices=Scope.choices,
        initial=Scope.FULL,
        widget=Cards(_SCOPES),
        help_text="No token can do more than your role allows at the time. Only a full token reaches other workspaces.",
    )
