"""The forms for the workspace's budget, and for a label's or a person's."""

from typing import Any

from django import forms

from billing.fields import AmountField
from billing.models import Budget, Wallet
from common.forms.base import EditForm, Form
from common.forms.fields import TextField
from common.forms.widgets import Segments, TextInput
from common.labels import parse_label

_REQUIRED = {"required": "Give an amount."}


class BudgetForm(EditForm):
    amount = AmountField(label="Monthly budget", placeholder="Amount", error_messages=_REQUIRED)

    def __init__(self, data: Any = None, *, wallet: Wallet) -> None:
        super().__init__(data, initial={"amount": wallet.monthly_budget})


class WhoseBudgetForm(Form):
    """Names a label or a person. Without either, it stands for the workspace."""

    label = TextField(required=False, empty_value=None, widget=forms.HiddenInput)
    person = TextField(required=False, empty_value=None, widget=forms.HiddenInput)


class NewBudgetForm(Form):
    conditions = {"label": ("kind", "label"), "person": ("kind", "person")}
    error_fields = {"labels": "label", "email": "person"}

    kind = forms.ChoiceField(label="For", choices={"label": "A label", "person": "A person"}, widget=Segments)
    label = TextField(check=parse_label, widget=TextInput("team=web"))
    person = TextField(widget=TextInput("name@example.com"), help_text="It covers what this person creates.")
    amount = AmountField(label="Amount a month", placeholder="200", error_messages=_REQUIRED)


class ChangeBudgetForm(EditForm, WhoseBudgetForm):
    """Each row of the table has its own."""

    def __init__(self, data: Any = None, *, budget: Budget) -> None:
        self._budget = budget
        super().__init__(data, initial={budget.kind: budget.key, "amount": budget.amount})
        self.html_id = f"budget-{budget.pk}"
        self.auto_id = f"{self.html_id}-%s"

    def dynamic_fields(self) -> dict[str, forms.Field]:
        return {"amount": AmountField(label=f"Budget for {self._budget}", error_messages=_REQUIRED)}
