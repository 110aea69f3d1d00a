"""The forms for signing in, signing up, choosing a password and approving the CLI's login."""

from typing import Any

from allauth.account import forms as allauth_forms
from allauth.mfa.webauthn.forms import AddWebAuthnForm
from django import forms
from django.contrib.auth.password_validation import validate_password

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import TextInput
from common.names import clean_title
from workspaces.members.emails import clean_email

_PASSWORD_HINT = "Use at least 10 characters. Common passwords are refused."


class SignUpForm(Form):
    email = TextField(check=clean_email, widget=TextInput(type="email", autocomplete="email", autofocus=True))


class NewAccountForm(Form):
    password = TextField(
        label="Choose a password",
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password", "autofocus": True}),
        help_text=_PASSWORD_HINT,
    )


class LoginCodeForm(Form):
    """The first step sends only the code. The second step sends it again, with an answer."""

    code = TextField(
        label="The code in your terminal",
        widget=TextInput("XXXX-XXXX", mono=True, autocapitalize="characters", autofocus=True),
    )
    answer = forms.ChoiceField(
        choices={"approve": "Approve", "deny": "Deny"}, required=False, widget=forms.HiddenInput
    )


class LoginAnswerForm(LoginCodeForm):
    code = TextField(widget=forms.HiddenInput)

    def __init__(self, *, code: str, answer: str) -> None:
        super().__init__(initial={"code": code, "answer": answer})
        self.html_id = f"{answer}-login"
        self.auto_id = False


class _PasswordWording(forms.Form):
    """Words django-allauth's password forms like the others. Its labels are in title case, and its hint is a list."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        for field in self.fields.values():
            field.label = str(field.label).capitalize()
        self.fields["password1"].help_text = _PASSWORD_HINT


class SetPasswordForm(_PasswordWording, allauth_forms.SetPasswordForm):
    pass


class ChangePasswordForm(_PasswordWording, allauth_forms.ChangePasswordForm):
    pass


class ResetPasswordKeyForm(_PasswordWording, allauth_forms.ResetPasswordKeyForm):
    pass


class AddPasskeyForm(AddWebAuthnForm):
    name = TextField(
        check=clean_title, required=False, help_text="It tells your passkeys apart, as in Work laptop."
    )
