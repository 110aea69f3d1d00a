"""The budget form of the Billing page."""

from billing.fields import AmountField
from common.forms.base import EditForm


class BudgetForm(EditForm):
    amount = AmountField(label="Monthly budget", error_messages={"required": "Give an amount."})
