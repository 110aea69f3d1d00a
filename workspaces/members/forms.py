"""The forms on the Members tab."""

from typing import Any

from django import forms
from django.conf import settings

from common.forms.base import EditForm, Form
from common.forms.fields import TextField
from common.forms.widgets import Textarea, TextInput
from workspaces.auth.actors import Actor
from workspaces.members.actions import assignable_roles
from workspaces.models import Membership, Role


class MemberSearchForm(Form):
    q = TextField(
        label="Search", required=False, widget=TextInput("Email address", type="search", **{"data-own": True})
    )


class MemberForm(Form):
    """Names the member to whom a row's button applies."""

    email = TextField(widget=forms.HiddenInput)


class RoleForm(EditForm, MemberForm):
    """Each row of the table has its own."""

    def __init__(self, data: Any = None, *, actor: Actor, membership: Membership) -> None:
        self._actor, self._email = actor, membership.user.email
        super().__init__(data, initial={"email": self._email, "role": membership.role})
        self.html_id = f"role-{membership.pk}"
        self.auto_id = f"{self.html_id}-%s"

    def dynamic_fields(self) -> dict[str, forms.Field]:
        return {"role": _role_field(self._actor, label=f"Role of {self._email}")}


class InviteForm(Form):
    error_fields = {"email": "emails"}
    field_order = ["emails", "role", "links"]

    emails = TextField(
        label="Invite people",
        widget=Textarea("name@example.com", mono=False),
        help_text="Paste addresses from an email, a spreadsheet or a chat.",
    )
    links = forms.BooleanField(label="Give me the links, and send no email", required=False)

    def __init__(self, data: Any = None, *, actor: Actor) -> None:
        super().__init__(data)
        self.fields["role"] = _role_field(
            actor,
            initial=Role.MEMBER,
            help_text=(
                "Members use sandboxes. Developers also create their own. Admins manage all sandboxes, and people. "
                "Finance sees and buys credit. Owners do everything."
            ),
        )
        if not settings.SENDS_EMAIL:
            del self.fields["links"]
        self.order_fields(self.field_order)


def _role_field(actor: Actor, **options: Any) -> forms.ChoiceField:
    return forms.ChoiceField(
        choices=[(role.value, role.label) for role in assignable_roles(actor)], **options
    )
