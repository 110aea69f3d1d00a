"""The filters of the Overview and Usage tabs, and the export form."""

from typing import Any

from django import forms

from billing.fields import MonthForm
from billing.reports.exports import check_range
from billing.reports.usage import BREAKDOWNS
from common.forms.fields import TextField
from common.quantities import parse_day


class OverviewForm(MonthForm):
    # Stripe sends the payer back with the payment's id.
    paid = TextField(required=False)


class TotalsForm(MonthForm):
    by = forms.ChoiceField(choices=[(name, name) for name in BREAKDOWNS], required=False)
    page = TextField(required=False)


class ExportForm(MonthForm):
    """The Usage tab's query. With a `format`, the query asks for an export of the rows that it selects."""

    by = TextField(required=False)
    key = TextField(required=False)
    format = forms.ChoiceField(choices={"csv": "CSV", "json": "JSON", "focus": "FOCUS"}, required=False)

    def __init__(self, data: Any = None, **options: Any) -> None:
        super().__init__(data, **options)
        # A class cannot have an attribute named `from`.
        for name in ("from", "to"):
            self.fields[name] = TextField(
                check=parse_day, required=False, widget=forms.DateInput({"type": "date"}, "%Y-%m-%d")
            )
        for name in ("month", "by", "key"):
            self.fields[name].widget = forms.HiddenInput()

    def clean(self) -> None:
        if (first := self.cleaned_data.get("from")) and (last := self.cleaned_data.get("to")):
            check_range(parse_day(first), parse_day(last))
