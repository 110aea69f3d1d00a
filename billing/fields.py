"""Form fields for money."""

from decimal import Decimal
from typing import Any

from django import forms

from billing.money import to_nanos, to_text
from common.amounts import parse_amount, parse_multiplier
from common.errors import ApiError


class AmountField(forms.Field):
    """Its value is in nanos."""

    widget = forms.TextInput({"inputmode": "decimal"})

    def prepare_value(self, value: Any) -> Any:
        return to_text(value) if isinstance(value, int) else value

    def to_python(self, value: Any) -> Any:
        try:
            return self.parse(value) if value and value.strip() else None
        except ApiError as error:
            raise forms.ValidationError(error.message) from None

    def parse(self, text: str) -> int | Decimal:
        return to_nanos(parse_amount(text))


class MultiplierField(AmountField):
    def parse(self, text: str) -> Decimal:
        return parse_multiplier(text)
