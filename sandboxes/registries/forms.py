"""The form that adds a registry."""

from django import forms

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import TextInput
from sandboxes.registries.references import clean_host


class NewRegistryForm(Form):
    host = TextField(
        label="Address",
        check=clean_host,
        widget=TextInput("ghcr.io"),
        help_text="Docker Hub is docker.io. To replace a credential, add its registry again.",
    )
    username = TextField(label="User name", required=False, widget=TextInput(autocomplete="off"))
    password = TextField(
        label="Password or token", required=False, widget=forms.PasswordInput({"autocomplete": "off"})
    )
