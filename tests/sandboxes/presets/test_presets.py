"""Saving presets, using them, and holding developers to them."""

import pytest

from sandboxes.drives.actions import get_or_create_drive
from sandboxes.models import Sandbox
from sandboxes.presets.access import options_of
from sandboxes.presets.models import Preset
from sandboxes.rules.actions import set_rules
from tests.support.forms import submit
from tests.support.sandboxes import create
from tests.support.team import Api, browser_of

WEB = {
    "size": "1vcpu-2gb",
    "ttl": "90m",
    "idle_stop": "15m",
    "labels": {"team": "web"},
    "env": {"API_KEY": "the-secret-value"},
    "on_start": "serve --key the-secret-value",
    "on_expiry": "snapshot",
    "network": "allow",
    "allow": ["example.com"],
}


@pytest.fixture
def admin(team, fake_host):
    api = Api(team.admin)
    assert api.call("POST", "/presets", {"name": "web", **WEB}).status_code == 201
    return api


def test_a_preset_supplies_what_the_request_leaves_out(team, admin):
    body = {"preset": " Web", "size": "2vcpu-8gb", "labels": {"ticket": "7"}, "env": {"MINE": "1"}}

    made = Api(team.developer).call("POST", "/sandboxes", body).json()

    assert (made["size"], made["idle_stop_seconds"], made["on_expiry"]) == ("2vcpu-8gb", 900, "snapshot")
    assert (made["labels"], made["env"]) == ({"team": "web", "ticket": "7"}, ["API_KEY", "MINE"])
    assert (made["network"]["allow"], Sandbox.objects.get().ttl_seconds) == (["example.com"], 5400)


def test_its_secrets_are_stored_encrypted_and_never_listed(team, admin):
    made = admin.call("POST", "/sandboxes", {"preset": "web"})
    pages = [browser_of(team.developer).get(f"/w/acme/{path}/") for path in ("new-sandbox", "presets/web")]

    texts = [each.text for each in (made, admin.call("GET", "/presets"), admin.call("GET", "/audit"), *pages)]

    assert all("serve --key" in text and "the-secret-value" not in text for text in texts)
    assert "the-secret-value" not in str(Preset.objects.values().get())


def test_a_preset_is_checked_when_it_is_saved(admin):
    for wrong in ({"size": "huge"}, {"ttl": "9h"}, {"ttl": "2099-01-01T00:00Z"}, {"mounts": {"/d": "none"}}):
        assert admin.call("POST", "/presets", {"name": "other", **wrong}).status_code in (400, 404, 422), (
            wrong
        )
    assert admin.call("POST", "/presets", {"name": "web"}).status_code == 409
    assert admin.call("POST", "/presets", {"name": "web", "replace": True}).json()["options"] == {}


def test_a_developer_who_is_held_to_presets_has_no_way_around_them(team, admin):
    set_rules(actor=team.admin, presets_only=True)
    api = Api(team.developer)

    assert (
        api.call("POST", "/sandboxes", {"preset": "web", "name": "box", "env": {"A": "1"}}).status_code == 201
    )
    for method, path, body in (
        ("POST", "/sandboxes", {}),
        ("POST", "/sandboxes", {"preset": "web", "size": "2vcpu-8gb"}),
        ("POST", "/sandboxes", {"preset": "web", "network": "open"}),
        ("PATCH", "/sandboxes/box", {"size": "2vcpu-8gb"}),
        ("PATCH", "/sandboxes/box", {"labels": {"team": None}}),
        ("PATCH", "/sandboxes/box", {"idle_stop": "never"}),
        ("PATCH", "/sandboxes/box", {"on_start": ""}),
        ("PUT", "/sandboxes/box/network", {"mode": "open"}),
        ("POST", "/sandboxes/box/persist", {}),
    ):
        refusal = api.call(method, path, body)
        assert (refusal.status_code, "holds developers to its presets" in refusal.text) == (403, True), body
    assert api.call("PATCH", "/sandboxes/box", {"name": "renamed"}).json()["labels"] == {"team": "web"}
    assert admin.call("POST", "/sandboxes", {}).status_code == 201
    browser = browser_of(team.developer)
    assert submit(browser, "/w/acme/sandboxes/renamed/settings/", "settings", name="box").status_code == 302
    for path, control in {
        "new-sandbox": "new-sandbox",
        "sandboxes/box/storage": "persist",
        "sandboxes/box/network": "sandbox-network",
    }.items():
        assert [
            f'id="{control}"' in each.get(f"/w/acme/{path}/").text
            for each in (browser, browser_of(team.admin))
        ] == [False, True]


def test_a_preset_lends_its_drive_and_snapshot_only_as_it_names_them(team, admin):
    get_or_create_drive(actor=team.admin, name="cache")
    admin.call(
        "POST", f"/sandboxes/{create(team.admin, mounts={'/d': 'cache'}).id}/snapshots", {"name": "base"}
    )
    admin.call(
        "POST", "/presets", {"name": "data", "snapshot": "base", "mounts": {"/data": "cache:snapshot"}}
    )
    api = Api(team.developer)

    made = api.call("POST", "/sandboxes", {"preset": "data"}).json()

    assert (made["snapshot"], made["mounts"]) == (
        "base",
        [{"path": "/data", "drive": "cache", "read_only": True}],
    )
    assert api.call("POST", "/sandboxes", {"preset": "data", "mounts": {"/data": "cache"}}).status_code == 404
    assert api.call("PATCH", f"/sandboxes/{made['id']}", {"mounts": {"/data": "cache"}}).status_code == 404
    for path in ("/drives/cache", "/snapshots/base"):
        assert "The preset data uses" in admin.call("DELETE", path).text


def test_a_preset_stays_restricted_when_the_people_that_it_names_have_left(team, admin):
    admin.call("POST", "/presets", {"name": "closed", "only": ["member@example.com"]})
    admin.call("DELETE", "/members/member@example.com")

    assert admin.call("POST", "/sandboxes", {"preset": "closed"}).json()["only"] == []


def test_editing_a_preset_in_the_page_changes_only_what_was_edited(team, admin):
    browser, path = browser_of(team.admin), "/w/acme/presets/web/edit/"

    assert submit(browser, path, "edit-preset", env="OTHER=2", disk_gib="30").status_code == 302

    assert options_of(Preset.objects.get()) == WEB | {"env": WEB["env"] | {"OTHER": "2"}, "disk_gib": 30}
    submit(browser, path, "edit-preset", unset="API_KEY")
    assert options_of(Preset.objects.get())["env"] == {"OTHER": "2"}
    assert submit(browser, path, "edit-preset", version="2020-01-01T00:00Z").status_code == 409


@pytest.mark.parametrize("labels", [{"client": "Acme, Inc"}, {"note": "a b=c"}])
def test_editing_a_preset_keeps_labels_that_a_typed_list_cannot_hold(team, admin, labels):
    admin.call("POST", "/presets", {"name": "web", "labels": labels, "replace": True})

    submit(browser_of(team.admin), "/w/acme/presets/web/edit/", "edit-preset", description="Edited")

    preset = Preset.objects.get()
    assert (preset.description, preset.options["labels"]) == ("Edited", labels)
