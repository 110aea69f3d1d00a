"""Changing a sandbox that exists."""

from collections import Counter
from decimal import Decimal

import pytest

from sandboxes.drives.actions import get_or_create_drive
from tests.support.forms import form_on, submit
from tests.support.money import rows_of
from tests.support.sandboxes import create, fresh, pass_time
from tests.support.team import Api, browser_of


@pytest.fixture
def api(clock, team, fake_host):
    return Api(team.admin)


@pytest.fixture
def box(team, api):
    return create(team.admin, name="box", size="1vcpu-2gb", labels={"team": "web"}, env={"A": "1", "B": "2"})


def change(api, box, **body):
    return api.call("PATCH", f"/sandboxes/{box.id}", body)


def restart(api, box):
    api.call("POST", f"/sandboxes/{box.id}/stop")
    return api.call("POST", f"/sandboxes/{box.id}/start").json()


def test_past_usage_keeps_its_labels_and_its_price_to_the_second(clock, api, box):
    pass_time(clock, 430, step=10)
    change(api, box, labels={"team": "data"}, size="2vcpu-8gb")
    pass_time(clock, 70, step=10)
    restart(api, box)
    pass_time(clock, 100, step=10)
    api.call("POST", f"/sandboxes/{box.id}/stop")

    seconds, cost = Counter(), Counter()
    for row in rows_of(api, "month=2027-03"):
        key = (row["label:team"], row["size"])
        seconds[key] += int(row["seconds"])
        cost[key] += Decimal(row["amount"])
    assert seconds == {("web", "1vcpu-2gb"): 430, ("data", "1vcpu-2gb"): 70, ("data", "2vcpu-8gb"): 100}
    assert list(cost.values()) == [Decimal("0.0129"), Decimal("0.0021"), Decimal("0.006")]


def test_size_disk_and_drives_change_at_the_next_start(team, fake_host, api, box):
    drive, _ = get_or_create_drive(actor=team.admin, name="cache")

    changed = change(api, box, size="2vcpu-8gb", disk_gib="30 GiB", mounts={"/data/": "cache"}).json()

    assert (changed["size"], changed["running_size"], changed["restart_needed"]) == (
        "2vcpu-8gb",
        "1vcpu-2gb",
        True,
    )
    assert restart(api, box)["restart_needed"] is False
    spec = fake_host.runs[fresh(box).run_id].spec
    assert (spec.vcpus, spec.disk_gib, [mount.drive_id for mount in spec.mounts]) == (2, 30, [drive.id])

    change(api, box, mounts={"/data": None})
    assert api.call("DELETE", "/drives/cache").json()["code"] == "drive_in_use"
    restart(api, box)
    assert fake_host.runs[fresh(box).run_id].spec.mounts == []


def test_a_disk_only_grows_but_growth_can_be_taken_back_before_it_happens(api, box):
    assert [change(api, box, disk_gib=size).status_code for size in (19, 64, 25)] == [400, 200, 200]
    restart(api, box)
    assert "has 25 GiB" in change(api, box, disk_gib=24).text


def test_a_drive_only_grows_but_growth_can_be_taken_back_before_it_happens(team, api):
    get_or_create_drive(actor=team.admin, name="cache", size_gib=5)

    assert api.call("PATCH", "/drives/cache", {"size_gib": "8"}).json()["size_gib"] == 8
    assert api.call("PATCH", "/drives/cache", {"size_gib": 7}).json()["size_gib"] == 7
    assert "has 5 GiB" in api.call("PATCH", "/drives/cache", {"size_gib": 4}).text

    create(team.admin, name="writer", mounts={"/cache": "cache"})

    assert "has 7 GiB" in api.call("PATCH", "/drives/cache", {"size_gib": 6}).text


def test_a_refused_change_saves_none_of_the_others(team, api, box):
    create(team.admin, name="taken")

    for wrong in ({"name": "taken"}, {"size": "16vcpu-64gb"}, {"on_expiry": "keep"}, {"env": {"A=": "1"}}):
        assert change(api, box, labels={"team": "data"}, **wrong).status_code >= 400, wrong

    assert (fresh(box).name, fresh(box).labels, fresh(box).run.hold.labels) == ("box", *[{"team": "web"}] * 2)


def test_new_commands_get_the_new_variables_and_the_old_name_is_free(team, fake_host, api, box):
    api.call("POST", "/sandboxes/box/commands", {"command": "true"})

    change(api, box, name="Renamed", env={"A": None, "C": "the-secret-value"})

    assert api.call("POST", "/sandboxes/box/commands", {"command": "true"}).status_code == 404
    api.call("POST", "/sandboxes/renamed/commands", {"command": "true"})
    variables = list(fake_host.specs.values())[-1].env
    assert {name: variables.get(name) for name in "ABC"} == {"A": None, "B": "2", "C": "the-secret-value"}
    assert "the-secret-value" not in api.call("GET", "/audit").text
    assert create(team.admin, name="box").state == "running"


def test_the_page_saves_only_what_was_edited(team, api, box):
    get_or_create_drive(actor=team.admin, name="cache")
    browser, path = browser_of(team.admin), "/w/acme/sandboxes/box/settings/"

    answer = submit(browser, path, "settings", labels="Ticket=7", unset="A", mounts=["cache", "", ""])

    assert answer.status_code == 302
    shown = api.call("GET", "/sandboxes/box").json()
    assert (shown["labels"], shown["env"], shown["mounts"][0]["path"]) == (
        {"ticket": "7"},
        ["B"],
        "/mnt/cache",
    )
    assert (shown["size"], shown["disk_gib"], shown["idle_stop_seconds"]) == ("1vcpu-2gb", 20, None)


def test_on_start_runs_once_in_each_run_whoever_completes_the_start(clock, team, fake_host, api):
    box = create(team.admin, on_start="npm run dev\r\n")
    pass_time(clock, 4, step=2)
    restart(api, box)
    api.call("POST", f"/sandboxes/{box.id}/stop")
    browser_of(team.admin).post("/w/acme/sandboxes/act", {"action": "start", "sandbox": [box.id, box.id]})
    pass_time(clock, 4, step=2)

    assert [(spec.argv[-1], spec.keeps_awake) for spec in fake_host.specs.values()] == [
        ("npm run dev", False)
    ] * 3
    assert len({command.run_id for command in box.commands.all()}) == 3


def test_growth_that_a_start_failed_to_carry_out_can_be_taken_back(team, fake_host, api, box):
    get_or_create_drive(actor=team.admin, name="cache", size_gib=5)
    change(api, box, disk_gib=40, mounts={"/data": "cache"})
    api.call("PATCH", "/drives/cache", {"size_gib": 50})
    fake_host.boot_failure = "The disk could not grow."
    restart(api, box)

    assert change(api, box, disk_gib=30).status_code == 200
    assert api.call("PATCH", "/drives/cache", {"size_gib": 8}).status_code == 200
    fake_host.boot_failure = None
    restart(api, box)
    assert api.call("PATCH", "/drives/cache", {"size_gib": 5}).status_code == 400


def test_replacing_a_variable_does_not_reveal_its_old_value_in_the_on_start_command(team, api):
    options = {"env": {"KEY": "the-secret-value"}, "on_start": "serve --key the-secret-value"}
    api.call("POST", "/presets", {"name": "web", **options})
    boxes = [create(team.admin, **options), create(team.admin, preset="web", env={"KEY": "another"})]

    change(api, boxes[0], env={"KEY": None})
    restart(api, boxes[0])
    submit(browser_of(team.admin), "/w/acme/presets/web/edit/", "edit-preset", unset="KEY")

    for path in ("/sandboxes", "/presets", "/audit", *(f"/sandboxes/{box.id}/commands" for box in boxes)):
        text = api.call("GET", path).text
        assert ("serve --key $KEY" in text, "the-secret-value" in text) == (True, False), path


def test_the_page_keeps_labels_that_a_typed_list_cannot_hold(team, api, box):
    change(api, box, labels={"client": "Acme, Inc", "note": "a b=c"})
    browser, path = browser_of(team.admin), "/w/acme/sandboxes/box/settings/"

    submit(
        browser, path, "settings", labels=form_on(browser, path, "settings")["labels"].replace("web", "data")
    )

    assert fresh(box).labels == {"team": "data", "client": "Acme, Inc", "note": "a b=c"}


def test_an_on_start_command_takes_no_place_in_the_queue(team, api, settings):
    settings.MAX_CONCURRENT_COMMANDS = 1
    box = create(team.admin, on_start="npm run dev")

    assert api.call("POST", f"/sandboxes/{box.id}/commands", {"command": "true"}).json()["state"] == "running"
