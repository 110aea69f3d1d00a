"""The form on a sandbox's Access tab."""

from typing import Any

from django import forms

from common.forms.base import EditForm
from common.forms.widgets import Checkboxes, Segments
from sandboxes.models import Sandbox
from workspaces.models import Role


class SharingForm(EditForm):
    conditions = {"only": ("who", "only")}

    who = forms.ChoiceField(
        label="Who may use it",
        choices={"everyone": "All members", "only": "Only some"},
        widget=Segments,
        help_text="Owners, admins and a developer who created the sandbox can always use it.",
    )
    only = forms.MultipleChoiceField(label="Members", required=False, widget=Checkboxes)
    start_on_connect = forms.BooleanField(label="Start it whenever someone connects", required=False)

    def __init__(self, data: Any = None, *, sandbox: Sandbox) -> None:
        sharing = sandbox.sharing
        named = sorted(user.email for user in sharing.members.all())
        stored = {
            "who": "only" if sharing.is_restricted else "everyone",
            "only": named,
            "start_on_connect": sharing.start_on_connect,
        }
        super().__init__(data, initial=stored)

        people = sandbox.workspace.memberships.filter(role__in=(Role.MEMBER, Role.DEVELOPER))
        members = people.exclude(role=Role.DEVELOPER, user__email=sandbox.creator_email).values_list(
            "user__email", flat=True
        )
        if field := self.fields.get("only"):
            field.choices = [(email, email) for email in sorted({*members, *named})]  # type: ignore[attr-defined]
            field.help_text = "" if members else "Nobody else is a developer or a member yet."

    def changes(self) -> dict[str, Any]:
        """The arguments of `set_access`, without those that were not edited."""
        edits = self.edits()
        changes = {name: edits[name] for name in edits.keys() & {"start_on_connect"}}
        if self.was_edited("who", "only"):
            self.require_unchanged("who", "only")
            changes["only"] = self.cleaned_data.get("only", "everyone")
        return changes
