"""The top-up form of the Billing page."""

from billing.payments.card_amounts import least_top_up
from common.amounts import parse_amount
from common.forms.base import Form
from common.forms.fields import ParsedField
from common.forms.widgets import TextInput

# The amount that the form suggests, as a multiple of the smallest top-up.
_SUGGESTED = 25


class TopUpForm(Form):
    amount = ParsedField(
        parse_amount,
        label="Amount to add",
        initial=lambda: _SUGGESTED * least_top_up(),
        widget=TextInput(inputmode="decimal"),
    )
