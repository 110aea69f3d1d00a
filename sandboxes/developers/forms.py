"""The forms for developers' limits."""

from typing import Any

from django import forms

from billing.fields import AmountField
from billing.money import to_decimal
from common.amounts import parse_whole_number
from common.forms.base import EditForm, Form
from common.forms.fields import ParsedField, TextField
from common.forms.widgets import TextInput
from sandboxes.developers.limits import Limits
from sandboxes.models import Size


class PersonForm(Form):
    person = TextField(required=False)


class LimitsForm(EditForm):
    error_fields = {"size": "largest_size", "amount": "monthly_spend"}

    def __init__(self, data: Any = None, *, limits: Limits, is_default: bool) -> None:
        self._empty, self._size = "No limit" if is_default else "The default", limits.largest_size
        super().__init__(
            data, initial=limits._asdict() | {"largest_size": self._size.name if self._size else ""}
        )

    def dynamic_fields(self) -> dict[str, forms.Field]:
        sizes = {size.name: size.name for size in Size.objects.all() if size.is_offered or size == self._size}
        return {
            "max_running": ParsedField(
                parse_whole_number,
                label="Sandboxes running at once",
                required=False,
                widget=TextInput(self._empty, inputmode="numeric"),
            ),
            "largest_size": forms.ChoiceField(choices={"": self._empty, **sizes}, required=False),
            "monthly_spend": AmountField(
                placeholder=self._empty,
                required=False,
                help_text="When it is spent, their sandboxes stop and keep their files.",
            ),
        }

    def changes(self) -> dict[str, Any]:
        edits = self.edits()
        if edits.get("monthly_spend") is not None:
            edits["monthly_spend"] = to_decimal(edits["monthly_spend"])
        return edits
