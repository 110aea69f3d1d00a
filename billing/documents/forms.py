"""The form for the company's details."""

from typing import Any

from billing.models import Company
from common.forms.base import EditForm
from common.forms.fields import TextField
from common.forms.widgets import Textarea


class CompanyForm(EditForm):
    error_fields = {"email": "emails"}

    name = TextField(label="Company", required=False)
    address = TextField(required=False, widget=Textarea(mono=False))
    tax_id = TextField(required=False)
    reference = TextField(required=False, help_text="Such as a purchase order or a cost centre.")
    emails = TextField(
        label="Also email to",
        required=False,
        widget=Textarea("invoices@example.com", rows=2, mono=False),
        help_text="Owners and finance get each statement when its month closes.",
    )

    def __init__(self, data: Any = None, *, company: Company) -> None:
        super().__init__(data, initial=vars(company) | {"emails": "\n".join(company.emails)})

    def changes(self) -> dict[str, Any]:
        return {name: [value] if name == "emails" else value for name, value in self.edits().items()}
