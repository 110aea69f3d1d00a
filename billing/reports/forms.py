"""The filters of the Overview and Usage tabs, and the export form."""

from typing import Any, Self

from django import forms

from billing.fields import MonthForm
from billing.periods import Period
from billing.reports.trends import Trend, parse_split
from billing.reports.usage import BREAKDOWNS
from common.forms.fields import TextField
from common.quantities import parse_day


class PeriodForm(MonthForm):
    """A month, or a range of days. `find_period` reads it."""

    def __init__(self, data: Any = None, **options: Any) -> None:
        super().__init__(data, **options)
        self.fields["month"].widget = forms.HiddenInput()
        # A class cannot have an attribute named `from`.
        for name in ("from", "to"):
            self.fields[name] = TextField(
                check=parse_day, required=False, widget=forms.DateInput({"type": "date"}, "%Y-%m-%d")
            )

    def clean(self) -> None:
        if (first := self.cleaned_data.get("from")) and (last := self.cleaned_data.get("to")):
            self.check(Period(parse_day(first), parse_day(last)))

    def check(self, period: Period) -> None:
        """Raises an error for a range that the page cannot show."""

    @property
    def days(self) -> tuple[str, str]:
        """While the form has errors, the page shows them above the month."""
        return ("", "") if self.errors else (self.cleaned_data["from"], self.cleaned_data["to"])


class OverviewForm(PeriodForm):
    by = TextField(label="Split by", check=parse_split, required=False, widget=forms.Select)
    # Stripe sends the payer back with the payment's id.
    paid = TextField(required=False)

    @classmethod
    def showing(cls, period: Period, by: str) -> Self:
        return cls(initial={"from": period.first, "to": period.last, "by": by})

    def offering(self, trend: Trend) -> Self:
        names = sorted({*trend.label_names, *filter(None, [trend.by.partition(":")[2]])})
        labels = [(f"label:{name}", f"By label: {name}") for name in names]
        self.fields["by"].widget.choices = [("size", "By size"), ("person", "By person"), *labels]
        return self

    def check(self, period: Period) -> None:
        period.split()


class TotalsForm(MonthForm):
    by = forms.ChoiceField(choices=[(name, name) for name in BREAKDOWNS], required=False)
    page = TextField(required=False)


class ExportForm(PeriodForm):
    """The Usage tab's query. With a `format`, the query asks for an export of the rows that it selects."""

    by = TextField(required=False, widget=forms.HiddenInput)
    key = TextField(required=False, widget=forms.HiddenInput)
    format = forms.ChoiceField(choices={"csv": "CSV", "json": "JSON", "focus": "FOCUS"}, required=False)
