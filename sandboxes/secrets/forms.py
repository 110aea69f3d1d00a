"""The forms that add and change a secret, and the field that attaches secrets to a sandbox."""

from collections.abc import Iterable
from typing import Any

from django import forms

from common.forms.base import Form
from common.forms.fields import TextField
from common.forms.widgets import Checkboxes, SecretTextarea, Segments, Textarea, TextInput
from sandboxes.secrets.actions import SecretChanges
from sandboxes.secrets.models import Secret
from sandboxes.secrets.values import clean_hosts, clean_secret_name
from workspaces.auth.actors import Actor
from workspaces.models import Role


def secrets_field(secrets: Iterable[Secret]) -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(
        label="Workspace secrets",
        choices=[(each.name, f"{each.name}, {_where_it_goes(each)}") for each in secrets],
        required=False,
        widget=Checkboxes,
        error_messages={"invalid_choice": "There is no secret %(value)s that you may attach."},
    )


def _where_it_goes(secret: Secret) -> str:
    return f"sent only to {', '.join(secret.hosts)}" if secret.hosts else "which the sandbox can read"


class _SecretFields(Form):
    conditions = {"people": ("who", "people")}
    error_fields = {"attachable_by": "people"}

    value = TextField(strip=False, widget=SecretTextarea(rows=2), help_text="It is never shown again.")
    hosts = TextField(
        required=False,
        check=lambda text: clean_hosts([text]),
        widget=Textarea("api.example.com", rows=2),
        help_text=(
            "Sandboxes get a placeholder, and the value goes only to these hosts, over HTTPS but not gRPC. "
            "With no host, the secret is an ordinary variable, which everything in the sandbox can read."
        ),
    )
    who = forms.ChoiceField(
        label="Who may attach it",
        choices={"admins": "Admins", "people": "Some developers", "developers": "All"},
        initial="admins",
        widget=Segments,
    )
    people = forms.MultipleChoiceField(label="Developers", required=False, widget=Checkboxes)
    agents = forms.BooleanField(label="Their agents' tokens may too", required=False)

    def __init__(self, data: Any = None, *, actor: Actor, **options: Any) -> None:
        super().__init__(data, **options)
        developers = actor.workspace.memberships.filter(role=Role.DEVELOPER).values_list(
            "user__email", flat=True
        )
        choices = [(email, email) for email in sorted({*developers, *self.initial.get("people", [])})]
        self.fields["people"].choices = choices  # type: ignore[attr-defined]
        self.fields["people"].help_text = "" if choices else "Nobody has the developer role yet."

    def changes(self) -> SecretChanges:
        values = self.cleaned_data
        return SecretChanges(
            value=values["value"] or None,
            hosts=[values["hosts"]],
            attachable_by=values.get("people", [values["who"]]),
            agents=values["agents"],
        )


class NewSecretForm(_SecretFields):
    field_order = ["name"]

    name = TextField(check=clean_secret_name, widget=TextInput("OPENAI_API_KEY", mono=True))


class EditSecretForm(_SecretFields):
    value = TextField(
        label="New value",
        required=False,
        strip=False,
        widget=SecretTextarea(rows=2),
        help_text="Leave this empty to keep the value. Adding a host, or removing the last one, needs it again.",
    )
    # When the secret that the page shows was saved.
    version = forms.DateTimeField(widget=forms.HiddenInput)

    def __init__(self, data: Any = None, *, actor: Actor, secret: Secret) -> None:
        people = [each for each in secret.attachable_by if "@" in each]
        stored = {
            "hosts": "\n".join(secret.hosts),
            "who": "people" if people else secret.attachable_by[0],
            "people": people,
            "agents": secret.for_agents,
            "version": secret.saved_at.isoformat(),
        }
        super().__init__(data, actor=actor, initial=stored)
