"""Durations as they are typed, and Python's own types as the SDK sends them."""

import json
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path, PureWindowsPath

import pytest

from sandglass import Client, Sandbox


@pytest.fixture
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "line",
    [
        "sandboxes create --ttl 2",
        "sandboxes create --idle-stop 2",
        "sandboxes create --wait 2",
        "sandboxes start box --wait 2",
        "sandboxes persist box --ttl 2",
        "tokens create ci --expires 2",
        "sandboxes exec box --detach --timeout 2 -- true",
        "tasks run --repo r --time-limit 2 -- true",
        "check --repo r --base a --head b --test true --timeout 2",
    ],
)
def test_a_typed_number_without_a_unit_is_refused_before_anything_is_sent(sent, run_cli, capsys, line):
    assert run_cli(line) != 0

    assert "2s, 2m, 2h or 2d" in capsys.readouterr().err
    assert not sent


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("2h", "2h"),
        ("2027-03-31", "2027-03-31"),
        ("2027-03-31T18:00", "2027-03-31T18:00:00+09:00"),
        ("2027-03-31T18:00Z", "2027-03-31T18:00Z"),
    ],
)
def test_a_typed_time_is_in_this_machines_zone_unless_it_names_one(sent, in_tokyo, run_cli, typed, expected):
    assert run_cli(f"sandboxes create --json --ttl {typed}") == 0

    assert json.loads(sent[0].content)["ttl"] == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (2, 2),
        (timedelta(hours=2), 7200),
        (date(2027, 3, 31), "2027-03-31"),
        (datetime(2027, 3, 31, 18, tzinfo=UTC), "2027-03-31T18:00:00+00:00"),
        (datetime.fromisoformat("2027-03-31T18:00"), "2027-03-31T18:00:00+09:00"),
    ],
)
def test_the_sdk_takes_pythons_types_for_a_lifetime(sent, in_tokyo, given, expected):
    Sandbox.create(ttl=given).persist(ttl=given)
    Client().create_token("ci", expires_in=given)

    created, persisted, token = (json.loads(request.content) for request in sent)
    assert created["ttl"] == persisted["ttl"] == token["expires_in"] == expected


def test_a_listing_asks_for_each_label(sent, run_cli):
    Sandbox.list(labels={"team": "web", "tier": "ci"})
    run_cli("sandboxes list --json --label team=web --label tier=ci")

    assert [request.url.params.get_list("label") for request in sent] == [["team=web", "tier=ci"]] * 2


def test_the_sdk_takes_a_path_wherever_it_takes_the_text_of_one(sent, tmp_path):
    (local := tmp_path / "local").write_bytes(b"content")
    box = Sandbox.named("box")

    box.exec(["cat", Path("a")], cwd=Path("/tmp"), env={"OUT": Path("/out")}, background=True)
    box.upload_many({PureWindowsPath(r"src\a"): local})

    command, files = (json.loads(request.content) for request in sent)
    assert command == {"command": ["cat", "a"], "cwd": "/tmp", "env": {"OUT": "/out"}}
    assert files == {"files": [{"path": "src/a", "content": "Y29udGVudA==", "encoding": "base64"}]}
