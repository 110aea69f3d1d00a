"""The forms of the Workspace page's Settings tab."""

from typing import Any

from django import forms
from django.conf import settings

from common.forms.base import EditForm, Form
from common.forms.fields import TextField
from common.forms.widgets import Cards
from common.names import clean_name
from workspaces.models import SignInRule, Workspace

_HINTS = {
    SignInRule.ANY: "A password, a passkey or a link will do.",
    SignInRule.TWO_FACTOR: "Each person needs an authenticator app or a passkey.",
    SignInRule.SINGLE_SIGN_ON: "Each person signs in through the company's provider.",
}


class WorkspaceForm(EditForm):
    name = TextField(
        check=clean_name, help_text="Links, saved logins and SSH settings with a former name go on working."
    )

    def __init__(self, data: Any = None, *, workspace: Workspace) -> None:
        super().__init__(data, initial={"name": workspace.name, "sign_in_rule": workspace.sign_in_rule})

    def dynamic_fields(self) -> dict[str, forms.Field]:
        rules = [rule for rule in SignInRule if settings.OIDC_URL or rule != SignInRule.SINGLE_SIGN_ON]
        field = forms.ChoiceField(
            label="People must sign in with",
            choices=[(rule.value, rule.label) for rule in rules],
            widget=Cards(_HINTS),
            help_text=(
                "Tokens and SSH keys that were made after another kind of sign-in stop working here, "
                "until they are rotated without a grace period, or added again. Service accounts are not affected."
            ),
        )
        return {"sign_in_rule": field}


class CloseWorkspaceForm(Form):
    name = TextField(label="Type the workspace's name to confirm")
