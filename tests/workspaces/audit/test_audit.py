"""The audit log."""

import csv
import io
import json

import pytest
from django.db import IntegrityError

from sandboxes import sweeps
from sandboxes.commands.actions import run_command, signal_command
from sandboxes.commands.invocations import Invocation
from tests.support.money import body_of, post
from tests.support.sandboxes import create, detached_terminal
from tests.support.team import Api, browser_of
from workspaces.accounts.actions import set_time_zone
from workspaces.audit import reading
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


def test_the_page_and_its_export_filter_by_the_days_that_the_page_shows(clock, team):
    set_time_zone(user=team.owner.user, zone="Pacific/Auckland")
    clock.move_to(2027, 3, 12)
    clock.advance(12 * 3600)
    post(team.workspace, "grant", "5")
    browser = browser_of(team.owner)

    def found(path, day):
        answer = browser.get(f"/w/acme/workspace/audit/{path}?from={day}&to={day}")
        return b"credit.grant" in (body_of(answer) if path else answer.content)

    assert "13 Mar, 01:00:00" in browser.get("/w/acme/workspace/audit/").text
    for path in ("", "export"):
        assert [found(path, "2027-03-12"), found(path, "2027-03-13")] == [False, True]
    assert "credit.grant" in actions(Api(team.owner), "from=2027-03-12&to=2027-03-12")


def test_a_wrong_filter_is_explained_below_the_filters(team):
    page = browser_of(team.owner).get("/w/acme/workspace/audit/?from=2027-03-02&to=2027-03-01")

    assert page.status_code == 200
    assert "Swap the two dates." in page.text
    assert 'value="2027-03-02"' in page.text


def test_a_kill_names_its_command_and_a_terminal_ends_once(team, fake_host):
    sandbox = create(team.admin)
    signal_command(
        actor=team.admin,
        command=run_command(actor=team.member, sandbox=sandbox, invocation=Invocation("sleep 100")),
    )
    terminal = detached_terminal(fake_host, team.member, sandbox)
    terminal.state = "exited"
    for _ in range(2):
        # The host did not hear that the end was audited.
        terminal.is_settled = False
        sweeps.sweep()

    assert terminal.is_settled
    (ended,) = AuditEvent.objects.filter(action="terminal.end")
    assert ended.detail["opened_by"] == "member@example.com"
    activity = browser_of(team.member).get(f"/w/acme/sandboxes/{sandbox.id}/activity/").text
    assert "Killed <code>sleep 100</code>" in activity
    assert "The terminal that member@example.com opened" in activity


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
