"""A command's text is masked wherever it is stored or shown."""

import shlex
from importlib import import_module

import pytest

from sandboxes.commands.models import Command
from tests.support.migrations import migrated_back
from tests.support.sandboxes import create
from tests.support.team import Api, browser_of
from workspaces.models import AuditEvent

pytestmark = pytest.mark.usefixtures("fake_host")

TOKEN = "sgl_" + "5e" * 24
STANDING, OWN = "it's-hunter2", "hunter3-" + "x" * 5000


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (f'login "{STANDING}" {TOKEN}', 'login "$STANDING" sgl_…'),
        (["login", STANDING, "a b"], "login '$STANDING' 'a b'"),
        (["login", OWN], "login ''…"),
        ("a" * 3990 + STANDING, "a" * 3990 + "…"),
        ("a" * 3990 + TOKEN, "a" * 3990 + "…"),
    ],
    ids=["line", "argv", "long value", "value at the cut", "token at the cut"],
)
def test_no_row_page_or_answer_has_a_secret_and_the_guest_gets_it_whole(team, fake_host, command, shown):
    sandbox, api = create(team.admin, env={"STANDING": STANDING}), Api(team.member)

    answer = api.call("POST", f"/sandboxes/{sandbox}/commands", {"command": command, "env": {"OWN": OWN}})

    assert answer.json()["command"] == shown
    page = browser_of(team.member).get(f"/w/acme/sandboxes/{sandbox.id}/commands/")
    seen = str([*Command.objects.values(), *AuditEvent.objects.values(), page.text])
    assert (page.status_code, "hunter" in seen, "sgl_5e" in seen) == (200, False, False)
    (spec,) = fake_host.specs.values()
    assert spec.argv[-1] == (command if isinstance(command, str) else command[-1])


@pytest.mark.parametrize(
    "change", [{"command": f"login {TOKEN[:-1]}f"}, {"user": "sandbox"}, {"env": {"A": "b"}}]
)
def test_a_key_tells_apart_requests_that_are_shown_alike(team, change):
    path, api = f"/sandboxes/{create(team.admin)}/commands", Api(team.member)
    request, key = {"command": f"login {TOKEN}"}, {"Idempotency-Key": "one"}

    first, again, other = (
        api.call("POST", path, body, **key) for body in (request, request, request | change)
    )

    assert first.json()["id"] == again.json()["id"]
    assert other.json()["code"] == "conflict"


def test_the_migration_masks_commands_that_were_stored_whole(team):
    sandbox = create(team.admin, env={"STANDING": STANDING})
    Api(team.member).call("POST", f"/sandboxes/{sandbox}/commands", {"command": "true"})
    Command.objects.update(line=shlex.join(["login", STANDING, TOKEN]))

    with migrated_back("sandboxes", "0006_fixed_expiry") as apps:
        import_module("sandboxes.migrations.0005_mask_stored_commands").mask_commands(apps, None)

    assert Command.objects.get().line == "login '$STANDING' sgl_…"
