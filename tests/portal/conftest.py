"""Real objects for the tests that go through every route."""

import uuid

import pytest

from hypervisor.api.client import HostError
from sandboxes.actions.commands import Invocation, run_command
from sandboxes.actions.drives import get_or_create_drive
from sandboxes.actions.snapshots import save_snapshot
from sandboxes.api import stream
from sandboxes.models import Repository, Task
from tests.support.sandboxes import create
from workspaces.webhooks.actions import add_webhook


@pytest.fixture
def values(clock, team, fake_host, monkeypatch):
    """What fills the routes' blanks. The host declines whatever a permitted caller gets as far as asking."""

    def decline(*_, **__):
        raise HostError("Not in this test.")

    sandbox = create(team.admin, size="1vcpu-2gb")
    command = run_command(actor=team.admin, sandbox=sandbox, invocation=Invocation("true"))
    fake_host.begin_download = fake_host.ask_about_files = fake_host.write_piece = fake_host.command = decline
    monkeypatch.setattr(stream, "client_for", decline)
    return {
        **{name: uuid.uuid4() for name in ("key", "upload", "token", "invitation", "delivery", "secret")},
        "workspace": "acme",
        "name": "acme",
        "month": "2027-03",
        "email": "nobody@example.com",
        "sandbox": sandbox.id,
        "command": command.id,
        "provider_id": "sso",
        "uidb36": "1",
        "drive": get_or_create_drive(actor=team.admin, name="cache")[0].id,
        "snapshot": save_snapshot(actor=team.admin, sandbox=sandbox, name="saved").id,
        "repository": Repository.objects.create(
            workspace=team.admin.workspace,
            url="http://127.0.0.1:9/a/b",
            forge="gitea",
            is_writable=True,
            uses_app=False,
        ).id,
        "task": Task.objects.create(sandbox=sandbox, wants_pull_request=False, time_limit_seconds=60).id,
        "webhook": add_webhook(actor=team.admin, url="https://example.com/", events=[])[0].id,
    }
