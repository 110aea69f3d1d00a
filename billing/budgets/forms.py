"""The budget form of the Billing page."""

from typing import Any

from billing.fields import AmountField
from billing.models import Wallet
from common.forms.base import EditForm


class BudgetForm(EditForm):
    amount = AmountField(
        label="Monthly budget", placeholder="Amount", error_messages={"required": "Give an amount."}
    )

    def __init__(self, data: Any = None, *, wallet: Wallet) -> None:
        super().__init__(data, initial={"amount": wallet.monthly_budget})
