"""The choice of a time span on the Metrics tab."""

from django import forms

from common.forms.base import Form

SPAN_SECONDS = {"15m": 900, "1h": 3600, "8h": 8 * 3600, "24h": 86400}


class SpanForm(Form):
    span = forms.ChoiceField(
        choices={name: name for name in SPAN_SECONDS},
        required=False,
        error_messages={"invalid_choice": f"Choose one of {', '.join(SPAN_SECONDS)}."},
    )
