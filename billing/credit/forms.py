"""The filter of the Ledger tab."""

from django import forms

from billing.fields import MonthForm
from billing.models import Posting


class LedgerForm(MonthForm):
    kind = forms.ChoiceField(choices=Posting.Kind.choices, required=False)
