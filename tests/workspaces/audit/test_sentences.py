"""Pages show each audit event as a sentence."""

import ast
import html
import re
from pathlib import Path

import pytest
from django.utils.html import strip_tags

from workspaces.audit.sentences import SENTENCES
from workspaces.audit.tags import sentence
from workspaces.models import AuditEvent

ROOT = Path(__file__).parents[3]
MARKUP = "<u>{{ 7 }}"


def text_of(action, **detail):
    return html.unescape(strip_tags(sentence(AuditEvent(action=action, subject_name="box", detail=detail))))


def audit_calls():
    """The actions that the source names in a call that writes the log, each with that call's keywords."""
    for package in ("billing", "portal", "sandboxes", "workspaces"):
        for path in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Call) and re.match("_?audit", getattr(node.func, "id", "")):
                    arguments = " ".join(map(ast.unparse, node.args))
                    for action in re.findall(r"'([a-z_]+\.[a-z_]+)'", arguments):
                        yield action, {keyword.arg for keyword in node.keywords} - {None}


def test_each_action_that_is_written_has_a_sentence_that_uses_its_details():
    calls = list(audit_calls())
    assert {"sandbox.create", "host.resume", "secret_key.rotate"} <= {action for action, _ in calls}

    for action, details in calls:
        assert details - {"command", "token", "address"} <= set(re.findall(r"\w+", SENTENCES[action])), action


@pytest.mark.parametrize("action", SENTENCES)
def test_a_sentence_is_whole_and_what_people_typed_stays_text(action):
    numbers = dict.fromkeys(["amount", "monthly_spend"], "5.00") | dict.fromkeys(
        ["minutes", "seconds", "signal", "size"], 2
    )
    names = re.findall(r"{{ (?:detail\.)?(\w+)", SENTENCES[action])
    detail = {name: numbers.get(name, MARKUP) for name in names if name != "subject"}

    shown = sentence(AuditEvent(action=action, subject_name=MARKUP, detail=detail))

    assert "<u>" not in shown
    assert re.fullmatch(r"[A-Z].*(\.|{{ 7 }})", shown)


@pytest.mark.parametrize(
    ("action", "detail", "expected"),
    [
        (
            "sandbox.lose_drive",
            {"drive": "cache", "path": "/c"},
            "Deleted the drive cache, which box had mounted at /c.",
        ),
        (
            "sandbox.create",
            {"size": "1vcpu-2gb", "disk_gib": 20, "persistent": True, "mounts": ["/a=one", "/b=two"]},
            "Created the persistent sandbox box, with the size 1vcpu-2gb and 20 GiB of disk. "
            "The sandbox mounts /a=one, /b=two.",
        ),
        (
            "sandbox.access",
            {"only": []},
            "Saved the access settings of box. Only owners and admins may use the sandbox.",
        ),
        (
            "sandbox.access",
            {"start_on_connect": False},
            "Saved the access settings of box. The sandbox does not start when someone connects.",
        ),
        ("budget.set", {"amount": None}, "Removed the budget."),
        (
            "credit.refund",
            {"amount": "-0.0275", "reference": "R"},
            "Refunded $0.0275 of credit, with the reference R.",
        ),
        (
            "workspace.limits",
            {"max_running": 0, "storage_quota_gib": None},
            "Changed the limits of box. Running sandboxes: 0. Storage: no limit.",
        ),
        ("prices.change", {"price_of_storage": "0.08"}, "Saved a price list (box). Price of storage: 0.08."),
        ("command.signal", {"command": "1", "signal": 15, "line": "make"}, "Sent SIGTERM to make in box."),
        # As 1.0.0 wrote them, with fewer details.
        ("command.signal", {"command": "1", "signal": 9}, "Killed a command in box."),
        ("repository.register", {"writable": False}, "Registered the repository box, for cloning only."),
        ("file.upload", {"path": "a", "size": 1500}, "Uploaded 1.5\xa0kB to a in box."),
        ("token.revoke", {}, "Revoked the token box."),
    ],
)
def test_details_are_put_into_words(action, detail, expected):
    assert text_of(action, **detail) == expected
