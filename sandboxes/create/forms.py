"""The New sandbox form, and the fields that it shares with the New task form.

A field has the name of the option that it sets, and is left empty for that option's default. So a link can fill in
some fields, and the rest show their defaults.
"""

from typing import Any, ClassVar
from urllib.parse import urlencode

from django import forms
from django.db.models import QuerySet

from common.errors import ApiError
from common.forms.base import Form
from common.forms.fields import ParsedField, PresetField, TextField
from common.forms.widgets import Checkboxes, SecretTextarea, Segments, Textarea, TextInput
from common.labels import parse_labels
from common.names import clean_name
from sandboxes.access import workspace_policy_of
from sandboxes.commands.variables import parse_variables
from sandboxes.create.widgets import RepositoryInput, SizeCards, SnapshotSelect, SuggestingInput
from sandboxes.developers.limits import limits_of, within_limits
from sandboxes.drives.access import visible_drives
from sandboxes.drives.fields import MountsField
from sandboxes.git.access import repositories_to_clone
from sandboxes.git.models import Repository
from sandboxes.git.names import clean_branch, clean_repository
from sandboxes.hosts.placement import default_size, list_size_availability, regions
from sandboxes.images.access import usable_images
from sandboxes.images.use import is_reference
from sandboxes.lifecycle.admission import parse_wait
from sandboxes.lifecycle.lifetimes import parse_ttl
from sandboxes.models import DEFAULT_DISK_GIB, MAX_DISK_GIB, MIN_DISK_GIB, Isolation, OnExpiry, OnIdle
from sandboxes.network.forms import NetworkFields
from sandboxes.options import parse_disk, parse_idle_stop
from sandboxes.registries.references import parse_reference
from sandboxes.secrets.access import visible_secrets
from sandboxes.secrets.forms import secrets_field
from sandboxes.snapshots.access import visible_snapshots
from workspaces.auth.actors import Actor
from workspaces.auth.roles import ROLES_WITH, Ability

_LIFETIME_HINT = "The sandbox is then deleted, even if it is running. You can extend it later."


def idle_stop_field(help_text: str = "") -> PresetField:
    return PresetField(
        {"": "Never", "5m": "5m", "15m": "15m", "1h": "1h"},
        example="30m",
        label="Stop or pause when idle for",
        check=parse_idle_stop,
        help_text=help_text,
    )


def require_idle_time(on_idle: str | None, idle_stop: str | None) -> None:
    """A form shows an empty time as Never, so it must not get the default that the API has."""
    if on_idle == OnIdle.PAUSE and idle_stop == "":
        raise ApiError("invalid", "Choose how long it may be idle before it is paused.", field="idle_stop")


def on_start_field() -> TextField:
    return TextField(
        label="Run at each start",
        required=False,
        widget=Textarea("npm run dev", rows=2),
        help_text="Its output is under Commands.",
    )


class SandboxFields(NetworkFields):
    # The fields that the page's template places itself. The others go under "More options".
    prominent: ClassVar[tuple[str, ...]]

    name = TextField(
        check=clean_name,
        required=False,
        widget=TextInput("code-check"),
        help_text="Use letters, digits and hyphens, or leave this empty for a generated name.",
    )
    size = forms.ChoiceField(
        widget=SizeCards,
        error_messages={
            "required": "Choose a size.",
            "invalid_choice": "The size %(value)s is not on offer. Choose another size.",
        },
    )
    snapshot = forms.ChoiceField(
        label="Snapshot",
        required=False,
        widget=SnapshotSelect,
        help_text="The sandbox starts with a copy of the snapshot's disk, and by default with its size.",
        error_messages={"invalid_choice": "There is no snapshot %(value)s. Choose another snapshot."},
    )
    image = TextField(
        required=False,
        check=lambda text: is_reference(text) and parse_reference(text),
        widget=SuggestingInput("Debian with common tools", list="image-names"),
        help_text="One of your images, or a reference like python:3.13, which is pulled.",
    )
    docker = forms.BooleanField(label="Run Docker in the sandbox", required=False)
    env = ParsedField(
        parse_variables,
        label="Variables",
        required=False,
        widget=SecretTextarea("API_KEY=…", rows=2),
        help_text="Enter one NAME=value on each line. The values are stored encrypted, and are never shown.",
    )
    labels = ParsedField(
        parse_labels,
        required=False,
        widget=TextInput("team=web, project=checkout"),
        help_text="Billing adds up costs by label.",
    )

    def __init__(self, data: Any = None, *, actor: Actor) -> None:
        super().__init__(data)
        self.sizes = {
            each.size.name: each for each in within_limits(limits_of(actor), list_size_availability())
        }
        self.snapshots = {each.name: each for each in visible_snapshots(actor).order_by("name")}
        self.repository_urls = list(self.repositories(actor).order_by("url").values_list("url", flat=True))

        self.workspace_policy = workspace_policy_of(actor)
        self.describe_default(self.workspace_policy)
        self.fields["secrets"] = secrets_field(visible_secrets(actor))
        self.offer("size", {name: name for name in self.sizes})
        disks = {
            name: f"{name} ({each.disk_gib} GiB{', with memory' if each.memory_bytes else ''})"
            for name, each in self.snapshots.items()
        }
        self.offer("snapshot", {"": "None", **disks})
        self.fields["size"].widget.sizes = self.sizes
        self.fields["size"].initial = self.default_size_name()
        self.fields["snapshot"].widget.size_names = {
            name: each.size.name for name, each in self.snapshots.items()
        }
        self.fields["repo"].widget.suggestions = self.repository_urls
        self.fields["image"].widget.suggestions = list(
            usable_images(actor).order_by("name").values_list("name", flat=True)
        )

    def repositories(self, actor: Actor) -> QuerySet[Repository]:
        return repositories_to_clone(actor)

    def offer(self, name: str, choices: dict[str, str]) -> None:
        self.fields[name].choices = choices  # type: ignore[attr-defined]

    def default_size_name(self) -> str:
        snapshot = self.snapshots.get(self.data.get("snapshot", ""))
        if snapshot and snapshot.size.name in self.sizes:
            return snapshot.size.name
        return default_size(list(self.sizes.values())).size.name

    def folded_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in self.prominent]

    def uses_folded_fields(self) -> bool:
        return any(field.value() for field in self.folded_fields())

    def options(self) -> dict[str, Any]:
        """The valid fields that are not empty, as arguments of the action's request."""
        options = {
            name: value for name, value in self.cleaned_data.items() if value not in (None, "", [], {})
        }
        if "allow" in options:
            options["allow"] = options["allow"].split()
        return options


class NewSandboxForm(SandboxFields):
    prominent: ClassVar[tuple[str, ...]] = (
        "name", "image", "snapshot", "size", "repo", "devcontainer", "branch", "ttl", "persistent_ttl", "persistent",
        "idle_stop", "on_idle", "disk_gib", "network", "allow", "mounts", "env", "secrets", "labels",
    )  # fmt: skip
    conditions = {
        **NetworkFields.conditions,
        "disk_gib": ("snapshot", ""),
        "devcontainer_file": ("devcontainer", True),
        "ttl": ("persistent", False),
        "persistent_ttl": ("persistent", True),
    }
    error_fields = {"disk": "disk_gib"}

    repo = TextField(
        label="Repository",
        check=clean_repository,
        required=False,
        widget=RepositoryInput,
        help_text="Optional. The repository is cloned into /workspace.",
    )
    branch = TextField(
        check=clean_branch,
        required=False,
        widget=TextInput("sandglass/NAME"),
        help_text="The sandbox can push only to this branch. A new branch is created if needed.",
    )
    devcontainer = forms.BooleanField(label="Use its dev container", required=False)
    devcontainer_file = TextField(
        label="Dev container's file", required=False, widget=TextInput(".devcontainer/devcontainer.json")
    )
    disk_gib = TextField(
        label="Disk, in GiB",
        check=parse_disk,
        required=False,
        widget=TextInput(str(DEFAULT_DISK_GIB), inputmode="numeric"),
        help_text=f"From {MIN_DISK_GIB} to {MAX_DISK_GIB}. The files on the disk survive a stop.",
    )
    ttl = PresetField(
        {"30m": "30m", "1h": "1h", "4h": "4h", "": "8h"},
        example="1h30m",
        label="Lifetime",
        help_text=_LIFETIME_HINT,
    )
    persistent_ttl = PresetField(
        {"1d": "1d", "7d": "7d", "14d": "14d", "": "30d"},
        example="3d",
        label="Lifetime",
        check=lambda text: parse_ttl(text, persistent=True),
        help_text=_LIFETIME_HINT,
    )
    persistent = forms.BooleanField(label="Persistent, for up to 30 days", required=False)
    idle_stop = idle_stop_field(
        help_text="A sandbox is idle while it is not busy, and has no command, terminal or connection."
    )
    on_idle = forms.ChoiceField(
        label="When it is idle",
        choices={"": OnIdle.STOP.label, OnIdle.PAUSE.value: OnIdle.PAUSE.label},
        required=False,
        widget=Segments,
        help_text="A stop keeps its files. A pause keeps its processes too.",
    )
    mounts = MountsField(label="Drives", required=False)
    on_start = on_start_field()
    on_expiry = forms.ChoiceField(
        label="When it expires",
        choices={"": OnExpiry.DELETE.label, OnExpiry.SNAPSHOT.value: OnExpiry.SNAPSHOT.label},
        required=False,
        widget=Segments,
    )
    wait_for_drives = PresetField(
        {"": "No", "10m": "10m", "1h": "1h"},
        example="30m",
        label="Wait for a drive that is in use",
        check=parse_wait,
        help_text="Only one sandbox can write to a drive at a time.",
    )
    push = forms.TypedChoiceField(
        label="Repository access",
        choices={"": "Fetch and push", "no": "Fetch only"},
        coerce=lambda _: False,
        required=False,
        widget=Segments,
        help_text="Pushing also needs a repository that is registered as writable.",
    )
    region = forms.ChoiceField(required=False, help_text="A sandbox with drives runs in their region.")
    isolation = forms.ChoiceField(
        choices=[("", "Any"), *Isolation.choices],
        required=False,
        help_text="How the sandbox is isolated from its host.",
    )
    only = forms.MultipleChoiceField(
        label="Limit to these people",
        required=False,
        widget=Checkboxes,
        help_text="If you tick nobody, all members can use the sandbox. Owners and admins always can.",
    )
    start_on_connect = forms.BooleanField(
        label="Start or resume the sandbox whenever someone connects", required=False
    )

    def __init__(self, data: Any = None, *, actor: Actor, is_draft: bool = False) -> None:
        """A draft is a form that is still being filled in. Only a draft gets a size if it has none."""
        super().__init__(data, actor=actor)
        if is_draft and not data.get("size"):
            self.data = data = data.copy()
            data["size"] = self.default_size_name()

        people = actor.workspace.memberships.filter(role__in=ROLES_WITH[Ability.USE_SANDBOXES])
        self.offer("only", {email: email for email in sorted(people.values_list("user__email", flat=True))})
        self.offer("region", {"": "Any", **{name: name for name in regions()}})
        self.fields["mounts"].widget.drives = list(visible_drives(actor).values_list("name", flat=True))
        self.fields["name"].widget.attrs["autofocus"] = True
        if not actor.can(Ability.REACH_OTHERS):
            self.fields["only"].label = "Share with these people"
            self.fields["only"].help_text = "Otherwise only you, owners and admins can use the sandbox."

    def clean(self) -> None:
        require_idle_time(self.cleaned_data.get("on_idle"), self.cleaned_data.get("idle_stop"))
        if ttl := self.cleaned_data.get("ttl"):
            parse_ttl(ttl, persistent=False, longest=self.workspace_policy.max_ttl_seconds)

    def options(self) -> dict[str, Any]:
        options = super().options()
        if "persistent_ttl" in options:
            options["ttl"] = options.pop("persistent_ttl")
        return options

    def query_string(self) -> str:
        """Fills in the form again after a reload.

        Addresses are logged, so this leaves out what may hold a secret, such as a repository that was refused.
        """
        left_out = {"env", "on_start", *({"repo"} & self.errors.keys())}
        values = {field.name: field.value() for field in self if field.name not in left_out}
        values["mounts"] = [value for row in values["mounts"] for value in row]
        return urlencode({name: value for name, value in values.items() if value}, doseq=True)


class SubmitterForm(Form):
    """Which of the New sandbox form's buttons was pressed."""

    as_preset = forms.BooleanField(required=False)
