"""The API's schemas, errors and paging."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sandboxes.commands.models import Command
from tests.support.sandboxes import create, pass_time
from tests.support.team import Api
from workspaces.models import ApiToken
from workspaces.tokens.actions import issue_token

pytestmark = pytest.mark.usefixtures("fake_host")


def test_a_sandbox_has_the_published_fields(clock, team):
    api = Api(team.admin)

    created = api.call(
        "POST", "/sandboxes", {"name": "Code-Check", "size": "2vCPU-8GB", "disk_gib": "30G", "ttl": "1h"}
    )
    clock.advance(10)

    assert created.status_code == 201
    assert (
        api.call("GET", "/sandboxes/code-check").json().items()
        >= {
            "name": "code-check",
            "state": "running",
            "size": "2vcpu-8gb",
            "isolation": "microvm",
            "disk_gib": 30,
            "expires_at": "2027-03-10T13:00:00Z",
            "billed_seconds": 10,
            "cost": "0.0006",
        }.items()
    )


def test_members_see_multipliers_and_no_money(team):
    create(team.admin)

    listing = Api(team.member).call("GET", "/sandboxes").json()

    assert listing["sandboxes"][0]["cost"] is None
    assert {(size["multiplier"], size["price_per_hour"]) for size in listing["sizes"][:2]} == {
        ("0.5", None),
        ("1", None),
    }


def test_deleted_sandboxes_are_listed_on_request_and_shown_by_id(team):
    api, sandbox = Api(team.admin), create(team.admin)

    assert api.call("DELETE", f"/sandboxes/{sandbox.name}").json()["state"] == "deleted"

    assert api.call("GET", "/sandboxes").json()["sandboxes"] == []
    assert len(api.call("GET", "/sandboxes?all=true").json()["sandboxes"]) == 1
    assert [api.call("GET", f"/sandboxes/{key}").status_code for key in (sandbox.id, sandbox.name)] == [
        200,
        404,
    ]


def test_the_name_of_what_is_gone_tells_what_became_of_it(clock, team):
    api = Api(team.admin)
    create(team.admin, name="old", ttl=60)
    api.call("POST", "/sandboxes/old/snapshots", {"name": "old"})
    api.call("POST", "/drives", {"name": "old"})
    assert [api.call("DELETE", f"/{kind}/old").status_code for kind in ("snapshots", "drives")] == [200, 200]
    pass_time(clock, 180)

    answers = [api.call("GET", f"/{kind}/old").json() for kind in ("sandboxes", "snapshots", "drives")]

    assert {answer["code"] for answer in answers} == {"not_found"}
    assert "old expired at 2027-03-10 12:01 UTC" in answers[0]["message"]
    assert all("old was deleted at 2027-03-10 12:00 UTC" in answer["message"] for answer in answers[1:])
    for stranger in (Api(team.outsider), Api(team.owner, scope="agent")):
        assert "has no sandbox" in stranger.call("GET", "/sandboxes/old").json()["message"]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("label=team=web", {"shop", "blog"}),
        ("label=%20Team%20=%20web&label=cost=a=b", {"shop"}),
        ("label=team=web&label=team=data", set()),
        ("label=team=nope", set()),
    ],
)
def test_a_list_has_the_sandboxes_with_every_label_that_is_asked_for(team, query, names):
    labels = {"shop": {"team": "web", "cost": "a=b"}, "blog": {"team": "web"}, "etl": {"team": "data"}}
    for name in labels:
        create(team.admin, name=name, labels=labels[name])

    listing = Api(team.admin).call("GET", f"/sandboxes?{query}").json()

    assert {sandbox["name"] for sandbox in listing["sandboxes"]} == names


def test_idle_stop_can_be_never(team):
    assert create(team.admin, idle_stop="Never").idle_stop_seconds is None


def test_pages_neither_skip_nor_repeat(clock, team):
    api, names = Api(team.admin), {create(team.admin, size="1vcpu-2gb").name for _ in range(5)}

    seen, cursor = [], ""
    while cursor is not None:
        page = api.call("GET", f"/sandboxes?limit=2&cursor={cursor}").json()
        seen += [sandbox["name"] for sandbox in page["sandboxes"]]
        cursor = page["next_cursor"]

    assert sorted(seen) == sorted(names)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("POST", "/sandboxes", {"size": "huge"}, 400, "The sizes are 1vcpu-2gb, 2vcpu-8gb"),
        ("POST", "/sandboxes", {"name": "a/b"}, 400, "letters, digits"),
        ("POST", "/sandboxes", {"name": "box"}, 409, "already a sandbox named box"),
        ("POST", "/sandboxes", {"tll": 60}, 400, "'tll'"),
        ("POST", "/sandboxes", {"ttl": True}, 400, "'ttl'"),
        ("POST", "/sandboxes", {"size": "16vcpu-64gb"}, 409, "No host has 16 cores"),
        ("POST", "/sandboxes", "{", 400, "not valid JSON"),
        ("PUT", "/sandboxes", None, 405, "GET, POST"),
        ("GET", "/sandboxes?cursor=x", None, 400, "cursor"),
        ("GET", "/sandboxes?label=team", None, 400, "like team=web"),
        ("POST", "/sandboxes", {"labels": {"team": "a", "Team": "b"}}, 400, "given twice"),
        ("GET", "/sandboxes?limit=0", None, 400, "greater than or equal to 1"),
        ("GET", "/sandboxes/%00", None, 404, "no sandbox"),
        ("GET", "/nothing", None, 404, "/api/v1/docs"),
        ("POST", "/sandboxes/box/commands", {"command": " "}, 400, "empty"),
        ("POST", "/sandboxes/box/commands", {"command": "a\0"}, 400, "NUL"),
        ("POST", "/sandboxes/box/commands", {"command": "x" * 200_000}, 413, "128 KiB"),
        ("POST", "/sandboxes/box/commands", {"command": "true", "env": {"A=": ""}}, 400, "variable"),
        ("GET", "/sandboxes/box/commands/last", None, 404, "has run no command"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_name_their_cause(team, method, path, body, status, words):
    create(team.admin, name="box")

    response = Api(team.admin).call(method, path, body)

    assert (response.status_code, set(response.json())) == (status, {"code", "message"})
    assert words in response.json()["message"]


def test_a_stopped_sandbox_runs_no_command(team):
    api = Api(team.admin)
    api.call("POST", f"/sandboxes/{create(team.admin, name='box').id}/stop")

    response = api.call("POST", "/sandboxes/box/commands", {"command": "true"})

    assert response.json()["code"] == "not_running"
    assert not Command.objects.exists()


def test_one_idempotency_key_runs_one_command(team, fake_host):
    api, _ = Api(team.member), create(team.admin, name="box")

    for _ in range(2):
        api.call("POST", "/sandboxes/box/commands", {"command": "make"}, **{"Idempotency-Key": "once"})

    assert len(fake_host.commands) == Command.objects.count() == 1


def test_a_token_is_stored_only_as_a_hash(team):
    api = Api(team.member)

    assert api.call("GET", "/me").json()["role"] == "member"
    assert api.secret[10:] not in str(list(ApiToken.objects.values()))


@pytest.mark.parametrize("path", ["/w/{}/sandboxes/", "/api/v1/sandboxes"])
def test_a_longer_list_takes_no_more_queries(team, fake_host, client, path):
    client.force_login(team.admin.user)
    headers, counts = {"Authorization": f"Bearer {issue_token(actor=team.admin, name='list')[1]}"}, []
    for more in (1, 1, 6):
        for _ in range(more):
            create(team.admin, size="1vcpu-2gb", only=[team.member.user.email])
        with CaptureQueriesContext(connection) as queries:
            assert client.get(path.format(team.workspace.name), headers=headers).status_code == 200
        counts.append(len(queries))

    assert counts[1] == counts[2]
