"""The form for a new webhook."""

from django import forms

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import Checkboxes, TextInput
from common.outbound import WEBHOOKS
from workspaces.webhooks.events import EVENTS


class NewWebhookForm(Form):
    url = TextField(
        label="URL", check=WEBHOOKS.clean_url, widget=TextInput("https://example.com/hook", inputmode="url")
    )
    events = forms.MultipleChoiceField(
        choices={event: event for event in EVENTS},
        required=False,
        widget=Checkboxes,
        help_text="If you tick none, the webhook gets every event.",
    )
