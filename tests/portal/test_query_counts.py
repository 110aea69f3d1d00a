"""Caps the SQL statements of a create and of every list. No cap has slack, so lower a cap when its count falls."""

from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

import pytest
from django.db import connection
from django.urls import reverse
from django.utils import timezone

from billing.budgets.actions import set_budget
from billing.prices.schedule import change_prices
from sandboxes.commands.actions import run_command
from sandboxes.commands.invocations import Invocation
from sandboxes.create.presets import save_preset
from sandboxes.developers.actions import set_limits
from sandboxes.drives.actions import get_or_create_drive
from sandboxes.git.models import Repository
from sandboxes.hosts.sizes import add_size
from sandboxes.lifecycle.actions import start_sandbox, stop_sandbox
from sandboxes.models import Checkout, Host
from sandboxes.options import CreateRequest
from sandboxes.previews.actions import expose_port
from sandboxes.registries.actions import add_registry
from sandboxes.secrets.actions import SecretChanges, set_secret
from sandboxes.snapshots.actions import save_snapshot
from sandboxes.tasks.models import Task
from tests.support.money import post, spend
from tests.support.routes import Rule, page_patterns, path_of
from tests.support.sandboxes import create, detached_terminal, fresh, import_image
from tests.support.team import OPERATOR, Api, browser_of
from workspaces.accounts.actions import ensure_user
from workspaces.accounts.workspaces import create_workspace
from workspaces.auth import cache
from workspaces.members.actions import give_role
from workspaces.members.invitations import invite
from workspaces.models import SshKey, User
from workspaces.service_accounts.actions import create_account
from workspaces.tokens.actions import issue_token
from workspaces.webhooks.actions import add_webhook

# The API's caps leave out the statements that authenticate the token.
CREATE_CAP = 29

ROUTE_CAPS = {
    "/workspaces": 1,
    "/ssh-keys": 1,
    "/tokens": 5,
    "/members": 1,
    "/invitations": 1,
    "/audit": 1,
    "/webhooks": 1,
    "/webhooks/{webhook}/deliveries": 2,
    "/sandboxes": 8,
    "@/activity": 2,
    "@/commands": 2,
    "/drives": 5,
    "/drives/{drive}": 5,
    "/snapshots": 2,
    "/images": 4,
    "/image-jobs": 1,
    "/registries": 1,
    "/repositories": 1,
    "/secrets": 2,
    "/presets": 1,
    "/limits": 5,
    "/service-accounts": 2,
    "/overview": 10,
    "/tasks": 1,
    "/billing/prices": 2,
    "/billing/usage": 7,
    "/billing/ledger": 4,
    "/billing/statements/{month}": 4,
}

PAGE_CAPS = {
    "account": 6,
    "tokens": 11,
    "ssh_keys": 5,
    "members": 6,
    "audit": 5,
    "webhooks": 6,
    "webhook": 6,
    "sandboxes": 14,
    "new_sandbox": 21,
    "commands": 11,
    "terminal": 11,
    "activity": 10,
    "access": 14,
    "drives": 12,
    "drive": 11,
    "snapshots": 7,
    "images": 10,
    "image_jobs": 5,
    "registries": 5,
    "tasks": 5,
    "new_task": 13,
    "repositories": 5,
    "secrets": 7,
    "ports": 16,
    "developers": 10,
    "service_accounts": 7,
    "overview": 21,
    "budgets": 9,
    "billing": 37,
    "credit": 7,
    "ledger": 8,
    "prices": 12,
    "statement": 8,
    "totals": 8,
    "usage": 8,
    "operations": 6,
    "operations_log": 5,
    "operations_prices": 15,
    "operations_workspaces": 9,
    "operations_credit": 8,
}

# These two lists grow by one row a month.
STATEMENTS_ROUTE_CAP, STATEMENTS_PAGE_CAP = 2, 11

# These need no workspace, so their authentication takes fewer statements.
ACCOUNT_ROUTES = ("/workspaces", "/ssh-keys", "/tokens")

SIZE = "1vcpu-2gb"


class Cost(NamedTuple):
    statements: int
    response_bytes: int


def cost_of(send, *arguments, status=200, **options):
    """Makes a request. Savepoints count as statements, and BEGIN and COMMIT do not."""
    statements = []

    def record(execute, sql, *rest):
        statements.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(record):
        response = send(*arguments, **options)
    assert response.status_code == status, arguments
    return Cost(len(statements), len(response.content))


def api_cost_of(api, method, path, body=None, **options):
    """Subtracts the statements of an invalid request, which is rejected right after it has been authenticated."""
    invalid = "/tokens?limit=0" if path in ACCOUNT_ROUTES else "/sandboxes?limit=0"
    # A token's first request in a minute also records that the token was used.
    api.call("GET", invalid)
    authentication = cost_of(api.call, "GET", invalid, status=400).statements
    cost = cost_of(api.call, method, path, body, **options)
    return cost._replace(statements=cost.statements - authentication)


class Rows:
    """Fills every list that the workspace's owner can see."""

    def __init__(self, team, clock, fake_host):
        self.fake_host = fake_host
        self.owner, self.workspace, self.clock = team.owner, team.workspace, clock
        User.objects.filter(pk=self.owner.user.pk).update(is_staff=True)
        post(self.workspace, "grant", 1000)

        self.webhook = add_webhook(actor=self.owner, url="https://example.com/", events=[])[0]
        self.drive = get_or_create_drive(actor=self.owner, name="shared")[0]
        self.sandbox = create(self.owner, size=SIZE, persistent=True, mounts={"/data": "shared"})
        self.count = 0

    @property
    def values(self):
        """What fills the routes' blanks."""
        ids = {name: getattr(self, name).id for name in ("sandbox", "drive", "webhook")}
        return {**ids, "workspace": "acme", "name": "acme", "month": f"{timezone.now():%Y-%m}"}

    def add(self):
        self.count += 1
        name = f"more-{self.count}"
        self._add_to_installation(name)
        user = self._add_to_workspace(name)
        self._add_sandboxes(name, user)

    def _add_to_installation(self, name):
        Host.objects.create(name=name, address=name, seen_at=timezone.now())
        add_size(operator=OPERATOR, vcpus=3, memory_gb=self.count, multiplier=Decimal(1))
        for starts_at in (None, None, timezone.now() + timedelta(days=400 + self.count)):
            self.clock.advance(1)
            change_prices(operator=OPERATOR, starts_at=starts_at, minimum_seconds=self.count)
        create_workspace(name=name, owner=self.owner.user, operator=OPERATOR)

    def _add_to_workspace(self, name):
        owner, user = self.owner, ensure_user(f"{name}@example.com")
        give_role(operator=OPERATOR, workspace=self.workspace, user=user, role="developer")
        set_limits(actor=owner, person=user.email, largest_size=SIZE, monthly_spend=Decimal(5))
        set_budget(actor=owner, amount=Decimal(5), label=f"{name}=x")
        save_preset(actor=owner, name=name, options=CreateRequest(size=SIZE))
        create_account(actor=owner, name=name, role="member")
        invite(actor=owner, addresses=f"guest-{name}@example.com", role="member")
        add_webhook(actor=owner, url=f"https://example.com/{name}", events=[])
        SshKey.objects.create(user=owner.user, name=name, fingerprint=name)
        token = issue_token(actor=owner, name=name, spend_cap=Decimal(5))[0]
        post(self.workspace, "grant", 1)
        details = {"name": name, "creator": user.email, "labels": {name: "x"}, "token_id": token.id}
        spend(self.clock, self.workspace, 5, **details)
        return user

    def _add_sandboxes(self, name, user):
        owner = self.owner
        Host.objects.update(seen_at=timezone.now())
        stop_sandbox(actor=owner, sandbox=fresh(self.sandbox))
        start_sandbox(actor=owner, sandbox=fresh(self.sandbox))
        # Terminals end with their run, so each run needs more of them than the last.
        for _ in range(self.count):
            detached_terminal(self.fake_host, owner, fresh(self.sandbox))
        run_command(actor=owner, sandbox=fresh(self.sandbox), invocation=Invocation("true"))
        save_snapshot(actor=owner, sandbox=fresh(self.sandbox), name=name)

        expose_port(actor=owner, sandbox=fresh(self.sandbox), port=3000 + self.count, expires="1d")

        changes = SecretChanges("a long value", hosts=[f"{name}.example.com"], attachable_by=[user.email])
        set_secret(actor=owner, name=f"KEY_{self.count}", changes=changes)
        import_image(owner, name)
        add_registry(actor=owner, host=f"{name}.example.com")
        get_or_create_drive(actor=owner, name=name)
        mounts = {"/own": name, "/shared": "shared:snapshot"}
        sandbox = create(
            owner, size=SIZE, snapshot=name, mounts=mounts, only=[user.email], secrets=[f"KEY_{self.count}"]
        )
        create(owner, size=SIZE, image=name, mounts={"/own": name}, wait_for_drives="1h")

        url = f"https://git.test/acme/{name}"
        Repository.objects.create(
            workspace=self.workspace, url=url, forge="gitea", is_writable=True, uses_app=False
        )
        Checkout.objects.create(sandbox=sandbox, repo_url=url, branch=name, may_push=False, needs_clone=False)
        Task.objects.create(sandbox=sandbox, wants_pull_request=False, time_limit_seconds=60)


def check_lists(caps, measure, add_rows):
    def costs():
        # The first request may have other work to do, such as bringing a wallet up to date.
        for name in caps:
            measure(name)
        return {name: measure(name) for name in caps}

    add_rows()
    short = costs()
    for _ in range(3):
        add_rows()
    long = costs()

    counts = {name: cost.statements for name, cost in long.items()}
    assert [name for name in caps if long[name].response_bytes <= short[name].response_bytes] == []
    assert counts == {name: cost.statements for name, cost in short.items()}
    assert counts == caps


@pytest.fixture(autouse=True)
def _no_cached_access(monkeypatch):
    """Every request then pays the same for its authentication."""
    monkeypatch.setattr(cache, "MAX_AGE_SECONDS", 0)


@pytest.fixture
def rows(clock, team, fake_host):
    return Rows(team, clock, fake_host)


def test_a_create_stays_within_its_cap(clock, team, fake_host):
    api, key = Api(team.admin), {"Idempotency-Key": "once"}

    assert api_cost_of(api, "POST", "/sandboxes", {}, status=201, **key).statements == CREATE_CAP


def test_each_list_of_the_api_stays_within_its_cap_however_long_it_is(rows):
    api = Api(rows.owner)

    def measure(route):
        return api_cost_of(api, "GET", path_of(Rule("GET", route, ""), rows.values))

    check_lists(ROUTE_CAPS, measure, rows.add)


def test_each_list_of_the_portal_stays_within_its_cap_however_long_it_is(rows):
    browser, patterns = browser_of(rows.owner), page_patterns()

    def measure(page):
        blanks = {name: rows.values[name] for name in patterns[page]}
        return cost_of(browser.get, reverse(page, kwargs=blanks))

    check_lists(PAGE_CAPS, measure, rows.add)


def test_the_lists_of_statements_stay_within_their_caps_however_many_months_there_are(clock, team):
    def add_month():
        spend(clock, team.workspace, 5)
        clock.advance(31 * 86400)

    def measure(kind):
        if kind == "route":
            return api_cost_of(Api(team.owner), "GET", "/billing/statements")
        return cost_of(browser_of(team.owner).get, reverse("statements", args=["acme"]))

    check_lists({"route": STATEMENTS_ROUTE_CAP, "page": STATEMENTS_PAGE_CAP}, measure, add_month)
