"""Holds every page, API route and WebSocket to the table in routes.txt. A route that is not there fails."""

import re
from typing import get_args

import pytest
from asgiref.sync import async_to_sync
from channels.testing import WebsocketCommunicator
from django.conf import settings
from django.db import connection
from django.test import Client
from django.urls import reverse

from portal.api.root import api
from portal.server.asgi import application
from portal.urls import socket_patterns
from sandboxes.drives.models import Drive
from sandboxes.git.models import Repository
from sandboxes.models import Image, ImageJob, Sandbox, Sharing, Snapshot
from sandboxes.presets.models import Preset
from sandboxes.previews.models import Preview, PreviewGrant
from sandboxes.registries.models import Registry
from sandboxes.secrets.models import Secret
from sandboxes.streams.openings import AnyOpening
from sandboxes.terminals.models import TerminalShare
from tests.portal.scene import SavedRows, Scene
from tests.support.routes import (
    FORM,
    PAGES,
    ROLES,
    ROUTES,
    SCOPES,
    SOCKETS,
    body_for,
    each,
    page_patterns,
    path_of,
)
from tests.support.team import Api, ServiceApi, browser_of
from workspaces.accounts.actions import ensure_user
from workspaces.auth.cache_versions import forget_everything_here
from workspaces.models import Membership, User
from workspaces.webhooks.models import Webhook

# These take no notice of the workspace that is named.
OF_THE_ACCOUNT = "GET /workspaces|(GET|DELETE) /tokens|.* /ssh-keys|.* /me/git|POST /logout"


@pytest.fixture(scope="module")
def made():
    return {}


@pytest.fixture
def scene(request, clock, fake_host, made):
    if not made:
        made["scene"] = Scene(request.getfixturevalue("team"), request.getfixturevalue("values"), fake_host)
    made["scene"].reset(fake_host)
    return made["scene"]


@pytest.fixture
def restore(scene):
    """Undoes what one caller did that would change the answer for the next."""
    rows = SavedRows(
        [
            Membership,
            Webhook,
            Drive,
            Snapshot,
            Image,
            Registry,
            Repository,
            Preset,
            TerminalShare,
            Preview,
            PreviewGrant,
            Secret,
        ]
    )

    def after(response):
        if response.request["REQUEST_METHOD"] != "GET" and response.status_code != 403:
            rows.put_back(keep_newer=True)

    return after


def hand_over(email, token=None, *, is_shared=True):
    """Makes this person, and this token, the creator of everything."""
    statements = [
        f"UPDATE {model._meta.db_table} SET creator_email = %(email)s, token_id = %(token)s"
        for model in (Sandbox, Drive, Snapshot, Image, ImageJob)
    ]
    statements.append(f"UPDATE {Sharing._meta.db_table} SET is_restricted = NOT %(is_shared)s")
    with connection.cursor() as cursor:
        cursor.execute(
            ";".join(statements), {"email": email, "token": token and token.id, "is_shared": is_shared}
        )
    forget_everything_here()


def check_a_developer_among_others(rule, target, status):
    """`target` is the route with its blanks, and `status` sends the request as a developer."""
    if re.search("@|{(sandbox|drive|snapshot|job)}", target) and "D" in rule.roles:
        hand_over("another@example.com", is_shared=False)
        assert status() in (404, "not_found")
    if re.search("@|{sandbox}", target):
        hand_over("another@example.com")
        assert (status() not in (403, "forbidden")) == ("M" in rule.roles)


def test_every_route_is_in_the_table():
    operations = {
        (method, re.sub(r"\{\w+:", "{", path).replace("/sandboxes/{sandbox}", "@"))
        for _, router in api._routers
        for path, view in router.path_operations.items()
        for operation in view.operations
        for method in operation.methods
    }
    messages = [get_args(kind.model_fields["type"].annotation)[0] for kind in get_args(AnyOpening)]
    sockets = {str(entry.pattern).removeprefix("api/v1/") for entry in socket_patterns[:-1]}

    assert operations == {(rule.method, rule.route) for rule in ROUTES}
    assert set(page_patterns()) == {rule.route for rule in PAGES}
    assert sockets == {rule.route.partition(":")[0] for rule in SOCKETS}
    assert set(messages) == {rule.route.partition(":")[2] for rule in SOCKETS} - {""}


@each(PAGES)
def test_pages(scene, restore, rule):
    team, values = scene.team, scene.values
    for user in (getattr(team, role).user for role in ROLES.values()):
        user.set_password("any")
        user.save()
    path = reverse(rule.route, kwargs={name: values[name] for name in page_patterns()[rule.route]})

    def outcome(client):
        response = client.post(path, FORM) if rule.method == "POST" else client.get(path)
        restore(response)
        is_sent_away = response.status_code == 302 and path != "/account/logout/"
        if (
            is_sent_away
            and reverse(settings.LOGIN_URL) in client.get(response.url, follow=True).request["PATH_INFO"]
        ):
            return "sign in"
        assert response.status_code != 500
        return response.status_code

    if rule.roles == "anyone":
        assert outcome(Client()) != "sign in"
        return

    assert outcome(Client()) == "sign in"
    assert outcome(Api(team.owner)) == "sign in"
    assert outcome(ServiceApi(team.owner, "admin")) == "sign in"
    blanks = "".join(f"{{{name}}}" for name in page_patterns()[rule.route])
    check_a_developer_among_others(rule, blanks, lambda: outcome(browser_of(team.developer)))

    def is_admitted(actor):
        hand_over(actor.user.email)
        return outcome(browser_of(actor)) != 403

    admitted = {(role, "session") for role in ROLES.values() if is_admitted(getattr(team, role))}
    if rule.roles == "operator":
        User.objects.filter(pk=team.outsider.user.pk).update(is_staff=True)
        assert not admitted
        assert outcome(browser_of(team.outsider)) not in (403, "sign in")
    else:
        assert admitted == rule.permitted(by_session=True)
        assert "/w/" not in path or outcome(browser_of(team.outsider)) == 404


@each(ROUTES)
def test_the_api(scene, restore, rule):
    team, path = scene.team, path_of(rule, scene.values)
    body = body_for(rule)

    def status(actor, scope="full", *, owns=True, **headers):
        return status_for(scene.api(actor, scope), owns=owns, **headers)

    def status_for(client, *, owns=True, **headers):
        hand_over(client.token.user.email, client.token if owns else None)
        return send(client, **headers)

    def send(client, **headers):
        response = client.call(rule.method, path, body, **headers)
        restore(response)
        assert response.status_code not in (401, 500)
        return response.status_code

    anonymous = browser_of(team.owner).generic(rule.method, f"/api/v1{path}").status_code
    assert (anonymous == 401) == (rule.roles != "anyone")
    if rule.roles == "anyone":
        return

    is_about_the_account = re.match(OF_THE_ACCOUNT, f"{rule.method} {rule.route}")
    assert is_about_the_account or status(team.outsider, **{"Sandglass-Workspace": "acme"}) == 404
    if re.search("@|{(?!month|upload)", rule.route):
        assert status(team.outsider) == 404
    if re.search("@|{(task|job)}", rule.route):
        assert status(team.owner, "agent", owns=False) == 404

    if rule.method == "DELETE" and re.search("{(drive|snapshot|image)}", rule.route):
        assert status(team.owner, "agent", owns=False) == 403

    check_a_developer_among_others(rule, rule.route, lambda: send(Api(team.developer)))

    callers = [(role, scope) for role in ROLES.values() for scope in SCOPES.values()]
    services = {(role, scope) for role, scope in callers if role != "owner"}
    assert {
        (role, scope) for role, scope in services if status_for(scene.service_api(role, scope)) != 403
    } == (set() if rule.only == "people" else services & rule.permitted(by_session=False))

    admitted = {(role, scope) for role, scope in callers if status(getattr(team, role), scope) != 403}
    assert admitted == rule.permitted(by_session=False)


@each(SOCKETS)
def test_sockets(scene, rule):
    team, values = scene.team, scene.values
    path, _, kind = rule.route.partition(":")
    extra = {
        "attach": {"command": str(values["command"])},
        "start": {"command": "true"},
        "connect": {"port": 1},
        "join": {"share": str(values["share"])},
        "upload": {"path": "a"},
        "download": {"path": "a"},
    }
    opening = {"type": kind, "sandbox": str(values["sandbox"]), **extra.get(kind, {})}

    @async_to_sync
    async def answer(**headers):
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        socket = WebsocketCommunicator(application, f"/api/v1/{path}?workspace=acme", pairs)
        if not (await socket.connect(10))[0]:
            return "closed"
        if kind:
            await socket.send_json_to(opening)
        first = await socket.receive_json_from(10)
        await socket.disconnect()
        return first.get("code", first["type"])

    def outcome(actor, scope, *, owns=True, origin=settings.PUBLIC_URL):
        if scope == "session":
            TerminalShare.objects.update(colleague=actor.user)
            return answer(cookie=browser_of(actor).cookies.output(attrs=[], header=""), origin=origin)
        return outcome_for(scene.api(actor, scope), owns=owns)

    def outcome_for(client, *, owns=True):
        TerminalShare.objects.update(colleague=client.token.user)
        Sandbox.objects.update(token=client.token if owns else None)
        return answer(authorization=f"Bearer {client.secret}")

    callers = [(role, scope) for role in ROLES.values() for scope in (*SCOPES.values(), "session")]
    outcomes = {(role, scope): outcome(getattr(team, role), scope) for role, scope in callers}

    assert set(outcomes.values()) <= {"forbidden", "host_error", "changed"}
    assert {caller for caller in callers if outcomes[caller] != "forbidden"} == rule.permitted(
        by_session=True
    )
    for (role, scope), of_a_person in outcomes.items():
        if role != "owner" and scope != "session":
            assert outcome_for(scene.service_api(role, scope)) == of_a_person
    assert answer() == "unauthorized"
    assert outcome(team.outsider, "full") == outcome(team.outsider, "session") == "not_found"
    assert outcome(team.owner, "session", origin="http://127.0.0.1:1") == "closed"
    assert not kind or outcome(team.owner, "agent", owns=False) == "not_found"
    if kind not in ("", "join"):
        check_a_developer_among_others(rule, "@", lambda: outcome(team.developer, "full"))


def test_every_form_from_another_site_is_refused(team, values):
    client = Client(enforce_csrf_checks=True)
    operator = ensure_user("owner@example.com")
    operator.is_staff = True
    operator.save()
    client.force_login(operator)

    for name, blanks in page_patterns().items():
        if not name.startswith("api:"):
            response = client.post(reverse(name, kwargs={blank: values[blank] for blank in blanks}), FORM)
            assert (response.status_code, b"another site" in response.content) == (403, True), name
