"""Form fields for money and months."""

from decimal import Decimal
from typing import Any

from billing.money import to_nanos, to_text
from common.amounts import parse_amount, parse_multiplier
from common.forms.base import Form
from common.forms.fields import ParsedField, TextField
from common.forms.widgets import TextInput


class AmountField(ParsedField):
    """Its value is in nanos."""

    def __init__(self, *, placeholder: str = "", **options: Any) -> None:
        widget = TextInput(placeholder, inputmode="decimal")
        super().__init__(lambda text: to_nanos(parse_amount(text)), widget=widget, **options)

    def prepare_value(self, value: Any) -> Any:
        return to_text(value) if isinstance(value, int) else value


class MultiplierField(ParsedField):
    def __init__(self, **options: Any) -> None:
        super().__init__(parse_multiplier, widget=TextInput(inputmode="decimal"), **options)

    def prepare_value(self, value: Any) -> Any:
        return f"{value.normalize():f}×" if isinstance(value, Decimal) else value


class MonthForm(Form):
    """The base of the query of each Billing tab that shows one month. `find_month` checks the month."""

    month = TextField(required=False)
