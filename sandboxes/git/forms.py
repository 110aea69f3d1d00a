"""The form that registers a repository."""

from typing import Any

from django import forms

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import SecretTextarea, TextInput
from sandboxes.git.names import clean_repository
from sandboxes.git.remote import Credential


class NewRepositoryForm(Form):
    url = TextField(
        label="Address",
        check=clean_repository,
        widget=TextInput("https://github.com/owner/name"),
        help_text="To replace a repository's credential, register its address again.",
    )
    token = TextField(required=False, widget=forms.PasswordInput({"autocomplete": "off"}))
    username = TextField(
        label="User name", required=False, help_text="Only some git servers need a user name with the token."
    )
    app_id = TextField(label="App id", required=False)
    private_key = TextField(required=False, widget=SecretTextarea())
    workflows = forms.BooleanField(
        label="A push may change workflows",
        required=False,
        help_text="GitHub runs a pushed workflow with the repository's secrets.",
    )
    writable = forms.BooleanField(label="A sandbox may push to its own branch", required=False)
    forge = forms.BooleanField(label="The server is GitHub Enterprise Server", required=False)

    def arguments(self) -> dict[str, Any]:
        """The arguments of `register_repository`."""
        values = dict(self.cleaned_data)
        secrets = {name: values.pop(name) for name in ("token", "username", "app_id", "private_key")}
        return values | {"credential": Credential(**secrets), "forge": "github" if values["forge"] else None}
