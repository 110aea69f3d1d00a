"""Who may reach each route. A route that is not in the table fails the suite."""

import uuid

import pytest
from django.test import Client
from django.urls import get_resolver

from hypervisor.api.client import HostError
from portal.api import api
from sandboxes.actions.commands import Invocation, run_command
from tests.support.sandboxes import create
from tests.support.team import Api, browser_of

USERS = {"owner", "admin", "member"}
MANAGERS = {"owner", "admin"}
READERS = {"owner", "admin", "finance"}
PAYERS = {"owner", "finance"}
EVERYONE = USERS | READERS

PAGES = {
    **dict.fromkeys(
        ["sandboxes", "sandbox", "commands", "command", "command_output", "terminal", "files", "download"],
        USERS,
    ),
    **dict.fromkeys(["changes", "patch", "metrics", "network", "access"], USERS),
    **dict.fromkeys(
        ["POST run_command", "POST kill_command", "POST close_terminal", "POST ask_to_start"], USERS
    ),
    **dict.fromkeys(["POST change_file", "POST upload_file"], USERS),
    **dict.fromkeys(
        ["new_sandbox", "POST new_sandbox", "POST act_on_sandboxes", "POST change_network", "POST access"],
        MANAGERS,
    ),
    **dict.fromkeys(["workspace_rules", "POST workspace_rules"], MANAGERS),
    **dict.fromkeys(
        ["billing", "credit", "export", "ledger", "prices", "statements", "statement", "totals", "usage"],
        READERS,
    ),
    **dict.fromkeys(["POST change_budget", "POST top_up"], PAYERS),
    "workspace_home": EVERYONE,
}
ROUTES = {
    **dict.fromkeys(
        [
            "GET /me",
            "GET /workspaces",
            "GET /ssh",
            "GET /ssh-keys",
            "POST /ssh-keys",
            "DELETE /ssh-keys/{key}",
        ],
        EVERYONE,
    ),
    **dict.fromkeys(
        [
            "GET /sandboxes",
            "GET /workspace/rules",
            "GET @",
            "GET @/refusals",
            "GET @/metrics",
            "POST @/ask-to-start",
        ],
        USERS,
    ),
    **dict.fromkeys(
        ["GET @/commands", "POST @/commands", "GET @/commands/{command}", "GET @/commands/{command}/output"],
        USERS,
    ),
    **dict.fromkeys(
        [
            "POST @/commands/{command}/kill",
            "GET @/files",
            "DELETE @/files",
            "POST @/files/move",
            "GET @/download",
        ],
        USERS,
    ),
    **dict.fromkeys(["PUT @/uploads/{upload}", "POST @/uploads/{upload}"], USERS),
    **dict.fromkeys(
        ["POST /sandboxes", "POST @/start", "POST @/stop", "DELETE @", "PUT @/network", "PUT @/access"],
        MANAGERS,
    ),
    **dict.fromkeys(
        [f"GET /billing/{name}" for name in ("balance", "usage", "export", "statements", "ledger", "prices")],
        READERS,
    ),
    **dict.fromkeys(["PUT /billing/budget", "POST /billing/top-ups"], PAYERS),
    "GET /billing/statements/{month}": READERS,
    "PUT /workspace/network": MANAGERS,
}
BODIES = {
    "POST /ssh-keys": {"public_key": ""},
    "POST @/commands": {"command": "true"},
    "PUT /billing/budget": {"amount": "500"},
    "POST /billing/top-ups": {"amount": "5"},
}


@pytest.fixture
def values(clock, team, fake_host):
    """What fills the routes' blanks. The host declines whatever a permitted caller gets as far as asking."""

    def decline(*_, **__):
        raise HostError("Not in this test.")

    sandbox = create(team.admin, size="1vcpu-2gb")
    command = run_command(actor=team.admin, sandbox=sandbox, invocation=Invocation("true"))
    fake_host.begin_download = fake_host.ask_about_files = fake_host.write_piece = fake_host.command = decline
    return {
        "workspace": "acme",
        "sandbox": sandbox.id,
        "command": command.id,
        "month": "2027-03",
        "key": uuid.uuid4(),
        "upload": uuid.uuid4(),
    }


def page_patterns():
    names = {
        name: entry[0][0][0] for name, entry in get_resolver().reverse_dict.items() if isinstance(name, str)
    }
    return {name: f"/{pattern}" for name, pattern in names.items() if pattern.startswith("w/")}


def test_every_route_is_in_the_table():
    paths = api.get_openapi_schema()["paths"]
    routes = {f"{method.upper()} {path.removeprefix('/api/v1')}" for path in paths for method in paths[path]}

    assert {route.replace("/sandboxes/{sandbox}", "@") for route in routes} == set(ROUTES)
    assert set(page_patterns()) == {page.split()[-1] for page in PAGES}


@pytest.mark.parametrize("page", PAGES)
def test_pages(team, values, page):
    path = page_patterns()[page.split()[-1]] % values

    def status(client):
        form = {"action": "save", "amount": "5", "command": "true", "size": "1vcpu-2gb"}
        return (client.post(path, form) if page.startswith("POST") else client.get(path)).status_code

    assert {role for role in EVERYONE if status(browser_of(getattr(team, role))) != 403} == PAGES[page]
    assert (status(browser_of(team.outsider)), status(Client())) == (404, 302)


@pytest.mark.parametrize("route", ROUTES)
def test_the_api(team, values, route):
    method, path = route.replace("@", "/sandboxes/{sandbox}").format(**values).split()

    def status(actor, **headers):
        body = None if method == "GET" else BODIES.get(route, {})
        return Api(actor).call(method, f"{path}?path=a&target=b&size=0", body, **headers).status_code

    assert {role for role in EVERYONE if status(getattr(team, role)) != 403} == ROUTES[route]
    assert status(team.outsider, **{"Sandglass-Workspace": "acme"}) == 404
    assert Client().generic(method, f"/api/v1{path}").status_code == 401
    if "@" in route:
        assert status(team.outsider) == 404


def test_a_form_from_another_site_is_refused(team, values):
    client = Client(enforce_csrf_checks=True)
    client.force_login(team.admin.user)

    assert (
        client.post("/w/acme/sandboxes/act", {"action": "delete", "sandbox": values["sandbox"]}).status_code
        == 403
    )
