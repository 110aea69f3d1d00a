"""The audit log."""

import csv
import io
import json
import re
from pathlib import Path

import pytest
from django.db import IntegrityError

from tests.support.money import body_of, post
from tests.support.team import Api
from workspaces.audit import reading
from workspaces.audit.event_types import ACTIONS
from workspaces.audit.log import audit
from workspaces.models import AuditEvent


def actions(client, query=""):
    return [event["action"] for event in client.call("GET", f"/audit?{query}").json()["events"]]


def test_it_says_who_did_what_from_where_and_through_which_token(team, fake_host):
    agent = Api(team.admin, scope="agent")
    agent.call("POST", "/sandboxes", {"name": "box", "env": {"KEY": "a-long-secret"}})
    agent.call("POST", "/sandboxes/box/commands", {"command": f"login a-long-secret {agent.secret}"})

    event = Api(team.owner).call("GET", "/audit?action=command").json()["events"][0]
    seen_by_a_member = Api(team.member).call("GET", "/sandboxes/box/activity").json()["events"]

    assert [event[name] for name in ("actor", "subject_name", "address", "token_id")] == [
        "admin@example.com",
        "box",
        "127.0.0.1",
        str(agent.token.id),
    ]
    assert event["detail"]["line"] == "login $KEY sgl_…"
    assert [(each["action"], each["address"]) for each in seen_by_a_member] == [
        ("command.run", None),
        ("sandbox.create", None),
    ]


def test_filters(clock, team):
    client = Api(team.owner)
    clock.move_to(2027, 3, 12)
    post(team.workspace, "grant", "5")
    client.call("PUT", "/members/member@example.com", {"role": "admin"})

    assert set(actions(client, "from=2027-03-12")) == {"member.role", "credit.grant"}
    assert "credit.grant" in actions(client, "from=2027-03-12T01:00%2B02:00")
    assert actions(client, "from=2027-03-12T00:01Z") == []
    assert "credit.grant" not in actions(client, "to=2027-03-11")
    assert (
        actions(client, f"actor={client.token.id}")
        == actions(client, "actor=OWNER&subject=member@")
        == ["member.role"]
    )
    assert actions(Api(team.outsider), "action=credit") == []


def test_each_action_that_is_written_can_be_asked_for_before_it_has_happened():
    root = Path(__file__).parents[3]
    source = "".join(
        path.read_text()
        for app in ("billing", "sandboxes", "workspaces")
        for path in (root / app).rglob("*.py")
    )

    written = set(re.findall(r'audit(?:_\w+)?\(\s*(?!operator,\s*None)[\w., ]+,\s*"(\w+\.\w+)"', source))

    assert "sandbox.create" in written
    assert written - set(ACTIONS) == set()


def test_an_export_has_every_row_and_no_formula(team, monkeypatch):
    monkeypatch.setattr(reading, "MAX_LIMIT", 4)
    client = Api(team.owner)
    client.token.name = "=1+1, é"
    for _ in range(10):
        audit(team.owner, "token.revoke", client.token)

    def export(format):
        return body_of(client.call("GET", f"/audit/export?action=token.revoke&format={format}")).decode(
            "utf-8-sig"
        )

    assert [row["subject_name"] for row in csv.DictReader(io.StringIO(export("csv")))] == ["'=1+1, é"] * 10
    assert len({event["id"] for event in json.loads(export("json"))["events"]}) == 10


def test_it_is_append_only(team):
    for attempt in (lambda: AuditEvent.objects.update(actor=""), lambda: AuditEvent.objects.all().delete()):
        with pytest.raises(IntegrityError, match="append-only"):
            attempt()
