"""The forms on the Ports tab, and what a preview sends to the portal to have a visitor signed in."""

from typing import Any

from django import forms
from django.conf import settings

from common.forms.base import Form
from common.forms.fields import ParsedField, PresetField, TextField
from common.forms.widgets import Segments, TextInput
from sandboxes.models import Sandbox
from sandboxes.previews.actions import parse_expiry, parse_port


class ExposeForm(Form):
    port = ParsedField(parse_port, widget=TextInput("3000", inputmode="numeric"))
    keep_host = forms.BooleanField(
        label="Keep the host name",
        required=False,
        help_text="For an app that writes its own address into pages, emails or OAuth requests. "
        "By default, an app sees `localhost`.",
    )


class SharePreviewForm(Form):
    conditions = {"expires": ("who", "link"), "public_for": ("who", "public")}

    port = forms.TypedChoiceField(coerce=int, error_messages={"invalid_choice": "That port is not exposed."})
    who = forms.ChoiceField(label="Who may open it", initial="link", widget=Segments)
    expires = PresetField(
        {"1h": "1h", "": "1d", "7d": "7d"}, example="4h", label="The link expires after", check=parse_expiry
    )
    public_for = PresetField(
        {"1h": "1h", "1d": "1d", "": "No limit"}, example="4h", label="It is public for", check=parse_expiry
    )

    def __init__(self, data: Any = None, *, sandbox: Sandbox) -> None:
        super().__init__(data)
        everyone = {"public": "Everyone"} if settings.PREVIEW_SHARING == "public" else {}
        self.fields["who"].choices = {"link": "Whoever has a link", **everyone}  # type: ignore[attr-defined]
        ports = sandbox.previews.values_list("port", flat=True)
        self.fields["port"].choices = [(port, port) for port in ports]  # type: ignore[attr-defined]

    def options(self) -> dict[str, Any]:
        values = self.cleaned_data
        if values["who"] == "public":
            return {"port": values["port"], "public": True, "expires": values["public_for"] or "never"}
        return {"port": values["port"], "expires": values["expires"] or "1d"}


class SignInQuery(Form):
    state = TextField(max_length=64, required=False)
    next = TextField(required=False, strip=False)


class CertificateQuery(Form):
    domain = TextField()
