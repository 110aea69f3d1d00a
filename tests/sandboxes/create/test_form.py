"""The New sandbox form."""

import shlex

import pytest
import typer

from common.encryption import decrypt
from common.errors import ApiError
from common.labels import parse_labels
from sandboxes.create.api import NewSandbox
from sandboxes.create.command_line import command_line
from sandboxes.create.forms import NewSandboxForm
from sandboxes.drives.actions import get_or_create_drive
from sandboxes.models import Sandbox
from sandboxes.secrets.actions import SecretChanges, set_secret
from sandboxes.snapshots.actions import save_snapshot
from sandglass.cli.subcommands.sandboxes import lifecycle as cli
from tests.support.forms import form_on, submit
from tests.support.sandboxes import create
from tests.support.team import Api, browser_of

pytestmark = pytest.mark.usefixtures("fake_host")

PAGE = "/w/acme/new-sandbox/"
FILLED = {
    "name": "box",
    "size": "1vcpu-2gb",
    "disk_gib": "33",
    "persistent": "on",
    "persistent_ttl": ["other", "3d"],
    "idle_stop": ["other", "600"],
    "network": "allow",
    "allow": "a.test\r\nb.test",
    "mounts": ["cache", "/data", "", "", "", ""],
    "wait_for_drives": ["10m", ""],
    "env": "API_KEY='first line\r\nHIDDEN=hunter2'",
    "labels": "team=web project=big shop",
    "only": ["member@example.com"],
    "start_on_connect": "on",
    "region": "local",
    "isolation": "microvm",
}


@pytest.fixture
def admin(team):
    get_or_create_drive(actor=team.admin, name="cache")
    return browser_of(team.admin)


def test_the_page_has_every_option_of_the_api(team, admin):
    save_snapshot(actor=team.admin, sandbox=create(team.admin), name="ready")
    set_secret(actor=team.admin, name="KEY", changes=SecretChanges("value"))
    page = admin.get(PAGE).text

    # A preset has a page of its own.
    options = NewSandbox.model_fields.keys() - {"preset"}
    assert NewSandboxForm(actor=team.admin).fields.keys() - {"persistent_ttl"} == options
    assert [name for name in options if f' name="{name}"' not in page] == []


def test_the_command_has_a_flag_for_every_option_of_the_cli():
    command = typer.main.get_command(cli.app).commands["create"]
    options = dict.fromkeys(NewSandbox.model_fields.keys() - {"push"}, "x")

    flags = {word for word in command_line(options).split() if word.startswith("--")}

    assert flags == {parameter.opts[0] for parameter in command.params} - {"--json", "--env-file"}


def test_every_field_reaches_the_sandbox(team, admin):
    assert admin.post(PAGE, FILLED).status_code == 302

    sandbox, shown = Sandbox.objects.get(), Api(team.admin).call("GET", "/sandboxes/box").json()
    expected = {
        "size": "1vcpu-2gb",
        "disk_gib": 33,
        "persistent": True,
        "idle_stop_seconds": 600,
        "network": {"mode": "allow", "allow": ["a.test", "b.test"]},
        "mounts": [{"path": "/data", "drive": "cache", "read_only": False}],
        "labels": {"team": "web", "project": "big shop"},
        "only": ["member@example.com"],
        "start_on_connect": True,
    }
    assert {name: shown[name] for name in expected} == expected
    assert sandbox.ttl_seconds == 3 * 86400
    assert decrypt(sandbox.encrypted_env) == {"API_KEY": "first line\nHIDDEN=hunter2"}


def test_the_summary_and_its_address_have_all_but_the_values_of_variables(admin):
    answer = admin.post(f"{PAGE}summary", FILLED)
    address = answer["HX-Replace-Url"]

    assert shlex.split(answer.context["command_line"]) == shlex.split(
        "sandglass sandboxes create --name box --size 1vcpu-2gb --ttl 3d --persistent --idle-stop 600s --disk 33"
        " --allow a.test --allow b.test --mount /data=cache --env API_KEY --label team=web"
        " --label 'project=big shop' --wait 10m --region local --isolation microvm --only member@example.com"
        " --start-on-connect"
    )
    assert not [word for word in ("first", "HIDDEN", "hunter2") if word in answer.text + address]
    reloaded = admin.get(address).context["command_line"]
    assert reloaded == answer.context["command_line"].replace(" --env API_KEY", "")


@pytest.mark.parametrize(
    "typed", ["team=web project=x", "team=web,project=x,", " Team = web ; project = x", "team=web;project=x"]
)
def test_labels_are_read_as_people_type_them(typed):
    assert parse_labels(typed) == {"team": "web", "project": "x"}


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("team=a, Team=b", "given twice"),
        ("team=a team=b", "given twice"),
        ("team=web, urgent", "'urgent' has no value"),
        ("team= project=x", "'team=' cannot be a label"),
    ],
)
def test_no_label_is_dropped_in_silence(typed, cause):
    with pytest.raises(ApiError, match=cause):
        parse_labels(typed)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"size": None}, "Choose a size"), ({"ttl": ["other", " "]}, "Enter a value, like 1h30m")],
)
def test_a_missing_value_is_not_replaced_by_a_default(admin, changes, message):
    assert message in submit(admin, PAGE, "new-sandbox", mounts=None, **changes).text
    assert not Sandbox.objects.exists()


def test_a_link_with_a_snapshot_selects_its_size(team, admin):
    save_snapshot(actor=team.admin, sandbox=create(team.admin, size="4vcpu-16gb"), name="ready")

    assert form_on(admin, f"{PAGE}?snapshot=ready", "new-sandbox")["size"] == "4vcpu-16gb"


def test_a_drive_that_is_gone_is_not_dropped_from_a_reloaded_form(admin):
    assert "<option selected>gone</option>" in admin.get(f"{PAGE}?mounts=gone").text


def test_a_sandbox_that_failed_to_boot_is_shown_and_a_retry_makes_no_other(admin, fake_host):
    fake_host.boot_failure = "The machine crashed."
    form = {"name": "box", "size": "1vcpu-2gb", "submission": "key"}

    first, retry = (admin.post(PAGE, form) for _ in range(2))

    assert first.url == retry["Location"] == f"/w/acme/sandboxes/{Sandbox.objects.get().id}/"
    assert "The machine crashed." in admin.get(first.url).text


def test_a_create_that_was_withdrawn_can_be_sent_again(admin, fake_host):
    form = {"name": "box", "size": "1vcpu-2gb", "submission": "key"}
    fake_host.loses_answers_to = {"start_run"}
    assert admin.post(PAGE, form).status_code == 503

    fake_host.loses_answers_to = set()
    assert admin.post(PAGE, form).status_code == 302
    assert Sandbox.objects.filter(state="running").count() == 1
