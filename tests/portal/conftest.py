"""Real objects for the tests that go through every route."""

import uuid

import pytest

from hypervisor.client.host import HostError
from sandboxes.commands.actions import run_command
from sandboxes.commands.invocations import Invocation
from sandboxes.create.presets import save_preset
from sandboxes.drives.actions import get_or_create_drive
from sandboxes.git.models import Repository
from sandboxes.models import Checkout
from sandboxes.options import CreateRequest
from sandboxes.previews.actions import expose_port
from sandboxes.registries.actions import add_registry
from sandboxes.secrets.actions import SecretChanges, set_secret
from sandboxes.snapshots.actions import save_snapshot
from sandboxes.tasks.models import Task
from sandboxes.terminals.shares import share_terminal
from tests.support.sandboxes import create, detached_terminal, import_image
from tests.support.team import OPERATOR
from workspaces.accounts.actions import ensure_user
from workspaces.members.actions import give_role
from workspaces.members.invitations import invite
from workspaces.models import SshKey
from workspaces.service_accounts.actions import create_account
from workspaces.tokens.actions import issue_token
from workspaces.webhooks.actions import add_webhook
from workspaces.webhooks.models import Delivery


def objects_of(actor, fake_host):
    """One of each kind that a route can name, in the actor's workspace or on their account."""
    workspace = actor.workspace
    sandbox = create(actor, size="1vcpu-2gb")
    webhook = add_webhook(actor=actor, url="https://example.com/", events=[])[0]
    colleague = ensure_user(f"colleague@{workspace}.example.com")
    give_role(operator=OPERATOR, workspace=workspace, user=colleague, role="member")
    repository = Repository.objects.create(
        workspace=workspace,
        url=f"http://127.0.0.1:9/{workspace}/b",
        forge="gitea",
        is_writable=True,
        uses_app=False,
    )
    # A task's sandbox always has one.
    Checkout.objects.create(
        sandbox=sandbox, repo_url=repository.url, branch="main", may_push=False, needs_clone=False
    )
    terminal = detached_terminal(fake_host, actor, sandbox)
    job = import_image(actor)
    link = expose_port(actor=actor, sandbox=sandbox, port=8000, expires="1h").preview.grants.get()
    return {
        "port": expose_port(actor=actor, sandbox=sandbox, port=8000).preview.port,
        "link": link.id,
        "secret_name": set_secret(
            actor=actor, name=f"OF_{workspace}", changes=SecretChanges("a value")
        ).secret.name,
        "image": job.image_id,
        "job": job.id,
        "registry": add_registry(actor=actor, host="registry.example.com").id,
        "sandbox": sandbox.id,
        "command": run_command(actor=actor, sandbox=sandbox, invocation=Invocation("true")).id,
        "terminal": terminal.id,
        "share": share_terminal(
            actor=actor, sandbox=sandbox, terminal=str(terminal.id), person=colleague.email, may_type=False
        ).id,
        "preset": save_preset(actor=actor, name=f"web-{workspace}", options=CreateRequest()).name,
        "account": create_account(actor=actor, name=f"ci-{workspace}", role="member")[0].token.name,
        "drive": get_or_create_drive(actor=actor, name="cache")[0].id,
        "snapshot": save_snapshot(actor=actor, sandbox=sandbox, name="saved").id,
        "repository": repository.id,
        "task": Task.objects.create(sandbox=sandbox, wants_pull_request=False, time_limit_seconds=60).id,
        "webhook": webhook.id,
        "delivery": Delivery.objects.create(webhook=webhook, event="test", body="{}").id,
        "email": colleague.email,
        "invitation": invite(actor=actor, addresses="guest@example.com", role="member")
        .invited[0]
        .invitation.id,
        "token": issue_token(actor=actor, name="spare")[0].id,
        "key": SshKey.objects.create(user=actor.user, name="laptop", fingerprint=str(actor.user)).id,
    }


@pytest.fixture
def foreign(clock, team, fake_host):
    """The same objects in another workspace. Ask for this before `values`, after which the host declines."""
    return objects_of(team.outsider, fake_host)


@pytest.fixture
def values(clock, team, fake_host):
    """What fills the routes' blanks. The host declines whatever a permitted caller gets as far as asking."""

    def decline(*_, **__):
        raise HostError("Not in this test.")

    objects = objects_of(team.owner, fake_host)
    fake_host.command = decline
    return {
        **objects,
        **{name: uuid.uuid4() for name in ("upload", "secret")},
        "workspace": "acme",
        "name": "acme",
        "host": "fake",
        "pk": 1,
        "month": "2027-03",
        "day": "2027-04-01",
        "provider_id": "sso",
        "uidb36": "1",
    }
