"""The New task form. A field has the name of the option that it sets."""

from django import forms
from django.db.models import QuerySet

from common.forms.fields import PresetField, TextField
from common.forms.widgets import Textarea, TextInput
from sandboxes.create.forms import SandboxFields
from sandboxes.create.widgets import RepositoryInput
from sandboxes.git.models import Repository
from sandboxes.git.names import clean_branch, clean_repository
from sandboxes.tasks.actions import parse_spend_limit, parse_time_limit
from workspaces.auth.actors import Actor


class NewTaskForm(SandboxFields):
    prominent = (
        "repo", "base", "command", "prompt", "env", "secrets", "image", "snapshot", "size",
        "branch", "time_limit", "spend_limit", "pull_request",
    )  # fmt: skip
    field_order = ["name", "title", "labels"]

    repo = TextField(
        label="Repository",
        check=clean_repository,
        widget=RepositoryInput,
        help_text="The repository must be registered as writable.",
    )
    base = TextField(
        label="Start from branch", check=clean_branch, required=False, widget=TextInput("The default branch")
    )
    command = TextField(
        widget=Textarea('my-agent "$SANDGLASS_PROMPT"', rows=2),
        help_text="A shell runs the command in the clone.",
    )
    prompt = TextField(
        required=False,
        strip=False,
        widget=Textarea(rows=5, mono=False),
        help_text="Optional. The command can read the prompt from `$SANDGLASS_PROMPT`.",
    )
    branch = TextField(
        label="New branch", check=clean_branch, required=False, widget=TextInput("sandglass/task-…")
    )
    time_limit = PresetField(
        {"15m": "15m", "": "1h", "3h": "3h", "7h": "7h"}, example="1h30m", check=parse_time_limit
    )
    spend_limit = TextField(
        check=parse_spend_limit, required=False, widget=TextInput("None", inputmode="decimal")
    )
    pull_request = forms.BooleanField(
        label="Open a pull request if the task succeeds", required=False, initial=True
    )
    title = TextField(
        required=False,
        help_text="The commit and the pull request get this title. The default is the prompt's first line.",
    )

    def repositories(self, actor: Actor) -> QuerySet[Repository]:
        return super().repositories(actor).filter(is_writable=True)
