"""The form for a new service account."""

from django import forms

from common.forms.fields import TextField
from common.forms.widgets import Segments, TextInput
from common.names import clean_name
from workspaces.models import Role
from workspaces.service_accounts.actions import ROLES
from workspaces.tokens.forms import TokenFields


class NewServiceAccountForm(TokenFields):
    name = TextField(check=clean_name, widget=TextInput("ci"))
    role = forms.ChoiceField(
        choices=[(role.value, role.label) for role in ROLES], initial=Role.DEVELOPER, widget=Segments
    )
