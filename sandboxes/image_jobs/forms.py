"""The forms that pull, import and build an image, and the parameters of their pages' own requests."""

from typing import Any

from django import forms

from common.forms.base import Form
from common.forms.fields import ParsedField, TextField
from common.forms.widgets import SecretTextarea, Segments, Textarea, TextInput
from common.labels import parse_labels
from common.names import clean_name
from sandboxes.commands.variables import parse_variables
from sandboxes.create.widgets import RepositoryInput
from sandboxes.developers.limits import limits_of, within_limits
from sandboxes.git.access import repositories_to_clone
from sandboxes.git.names import clean_branch, clean_repository
from sandboxes.hosts.placement import list_size_availability
from sandboxes.images.job_requests import BuildRequest
from sandboxes.registries.references import parse_reference
from workspaces.auth.actors import Actor

_MAX_NUMBER = 2**53
_REPLACES = "An image that has this name already is replaced."


class PullImageForm(Form):
    reference = TextField(
        label="Image",
        check=parse_reference,
        widget=TextInput("python:3.13", mono=True),
        help_text="From Docker Hub, or from any registry, like ghcr.io/acme/api:1.2.",
    )
    name = TextField(
        check=clean_name, required=False, widget=TextInput("python-3-13"), help_text=f"Optional. {_REPLACES}"
    )


class ImportImageForm(Form):
    name = TextField(check=clean_name, widget=TextInput("my-app"), help_text=_REPLACES)
    # static/js/image_import.js sends the chosen file first, and fills this in.
    upload = forms.UUIDField(
        widget=forms.HiddenInput, label="File", error_messages={"required": "Choose a file."}
    )


class BuildImageForm(Form):
    conditions = {
        "dockerfile": ("kind", ""),
        **dict.fromkeys(("repo", "branch", "file", "devcontainer"), ("kind", "repo")),
    }

    name = TextField(check=clean_name, widget=TextInput("my-app"), help_text=_REPLACES)
    kind = forms.ChoiceField(
        label="Build from",
        choices={"": "A Dockerfile", "repo": "A repository"},
        required=False,
        widget=Segments,
    )
    dockerfile = TextField(
        strip=False,
        widget=Textarea("FROM python:3.13\nRUN pip install pandas", rows=12),
        help_text="It has no files to COPY. For those, build from a repository, or from a folder with the CLI.",
    )
    repo = TextField(label="Repository", check=clean_repository, widget=RepositoryInput)
    branch = TextField(check=clean_branch, required=False, widget=TextInput("The default branch"))
    file = TextField(required=False, widget=TextInput("Dockerfile"), help_text="Its path in the repository.")
    devcontainer = forms.BooleanField(label="Build its dev container", required=False)
    build_args = ParsedField(
        parse_variables,
        label="Build arguments",
        required=False,
        widget=SecretTextarea("VERSION=1.2", rows=2),
        help_text="Enter one NAME=value on each line.",
    )
    target = TextField(label="Stage", required=False, widget=TextInput("The last"))
    size = forms.ChoiceField(
        required=False, help_text="The steps run in sandboxes of this size, which are charged for."
    )
    labels = ParsedField(parse_labels, required=False, widget=TextInput("team=web"))
    no_cache = forms.BooleanField(label="Run every step again", required=False)

    def __init__(self, data: Any = None, *, actor: Actor) -> None:
        super().__init__(data)
        sizes = {
            each.size.name: each.size.name
            for each in within_limits(limits_of(actor), list_size_availability())
        }
        self.fields["size"].choices = {"": "The default", **sizes}  # type: ignore[attr-defined]
        self.fields["repo"].widget.suggestions = list(
            repositories_to_clone(actor).order_by("url").values_list("url", flat=True)
        )

    def arguments(self) -> dict[str, Any]:
        """The arguments of `build_image`."""
        values = {name: value for name, value in self.cleaned_data.items() if value and name != "kind"}
        own = {"name": values.pop("name"), "labels": values.pop("labels", {})}
        return own | {"request": BuildRequest(cache=not values.pop("no_cache", False), **values)}


class ArchiveChunkForm(Form):
    """The request's body is the chunk's bytes, and is not a form."""

    upload = forms.UUIDField()
    offset = forms.IntegerField(min_value=0, max_value=_MAX_NUMBER)


class LogPlaceForm(Form):
    offset = forms.IntegerField(required=False, min_value=-_MAX_NUMBER, max_value=_MAX_NUMBER)
