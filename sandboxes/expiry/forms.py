"""The form that extends a sandbox's lifetime."""

from common.forms.base import Form
from common.forms.fields import PresetField
from sandboxes.expiry.actions import parse_extension


class ExtendForm(Form):
    by = PresetField(
        {"1h": "1h", "4h": "4h", "1d": "1d"}, example="90m", label="Extend by", check=parse_extension
    )
