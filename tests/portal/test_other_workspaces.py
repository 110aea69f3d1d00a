"""Wherever a request can name an object, a real one of another workspace is answered like one that does not exist."""

import re
import uuid

import pytest
from asgiref.sync import async_to_sync
from channels.testing import WebsocketCommunicator
from django.contrib.messages import get_messages
from django.urls import reverse

from portal.server.asgi import application
from sandboxes.drives.models import Drive
from sandboxes.git.models import Repository
from sandboxes.models import Image, Snapshot
from sandboxes.presets.models import Preset
from sandboxes.previews.models import Preview, PreviewGrant
from sandboxes.registries.models import Registry
from sandboxes.secrets.models import Secret
from sandboxes.tasks.models import Task
from sandboxes.terminals.models import TerminalShare
from tests.support.routes import FORM, PAGES, ROUTES, body_for, page_patterns, path_of
from tests.support.team import OPERATOR, Api, browser_of
from workspaces.members.actions import give_role
from workspaces.models import ApiToken, Invitation, Membership, SshKey, User
from workspaces.webhooks.models import Delivery, Webhook

# The blanks that name no object of a workspace or an account.
NO_OBJECT = {
    "workspace",
    "name",
    "day",
    "month",
    "upload",
    "secret",
    "provider_id",
    "uidb36",
    "host",
    "pk",
    "port",
}

IN_BODIES = [
    ("POST", "/sandboxes", "snapshot", lambda id: {"snapshot": id}),
    ("POST", "/sandboxes", "image", lambda id: {"image": id}),
    ("POST", "/sandboxes", "drive", lambda id: {"mounts": {"/data": id}}),
    ("POST", "/sandboxes", "email", lambda email: {"only": [email]}),
    ("PUT", "/sandboxes/{sandbox}/access", "email", lambda email: {"only": [email]}),
    ("POST", "/sandboxes", "preset", lambda name: {"preset": name}),
    ("POST", "/sandboxes", "secret_name", lambda name: {"secrets": [name]}),
    ("PATCH", "/sandboxes/{sandbox}", "secret_name", lambda name: {"secrets": {name: True}}),
    ("PATCH", "/sandboxes/{sandbox}", "drive", lambda id: {"mounts": {"/other": id}}),
    ("PUT", "/sandboxes/{sandbox}/terminals/{terminal}/share", "email", lambda email: {"person": email}),
    ("POST", "/workspace/transfer", "email", lambda email: {"email": email}),
    ("PUT", "/comment", "repository", lambda id: {"repo": id, "pull_request": 1, "body": "x"}),
]
IN_FORMS = [
    ("act_on_sandboxes", "sandbox", lambda id: {"action": "stop", "sandbox": id}),
    ("close_terminal", "terminal", lambda id: {"id": id}),
    ("change_role", "email", lambda email: {"email": email}),
    ("remove_member", "email", lambda email: {"email": email}),
    ("transfer_ownership", "email", lambda email: {"email": email}),
]


@pytest.fixture
def check(team, foreign, values):
    """The caller owns both workspaces, so only the one that they act in can keep them from an object."""
    give_role(operator=OPERATOR, workspace=team.outsider.workspace, user=team.owner.user, role="owner")
    models = (
        Membership,
        Invitation,
        ApiToken,
        SshKey,
        Webhook,
        Delivery,
        Drive,
        Snapshot,
        Repository,
        Registry,
        Image,
        Preset,
        TerminalShare,
        Preview,
        PreviewGrant,
        Secret,
        User,
    )
    rows = [row for model in models for row in model.objects.all()]

    def compare(what, kind, send):
        missing = {"email": "nobody@example.com", "secret_name": "NONE"}.get(kind, uuid.UUID(int=2**127))
        none, other, own = (
            send(str(reference)).replace(str(reference), "")
            for reference in (missing, foreign[kind], values[kind])
        )
        # What the caller did to their own object must not change the next answer.
        Invitation.objects.all().delete()
        for row in rows:
            row.save()

        assert other == none, f"{what} reaches another workspace's {kind}"
        assert own != none, f"{what} does not get as far as looking for the {kind}"

    return compare


def outcome(request, *arguments, **options):
    """Its status, and whatever it says is wrong."""
    response = request(*arguments, **options)
    said = response.text if response.status_code >= 400 else list(get_messages(response.wsgi_request))
    return f"{response.status_code} {said}"


def address_of(page, values):
    return reverse(page, kwargs={blank: values[blank] for blank in page_patterns()[page]})


def test_in_the_path_of_every_route(team, check, values):
    api = Api(team.owner)
    # A sandbox that is deleted cannot be put back.
    for rule in sorted(ROUTES, key=lambda rule: rule[:2] == ("DELETE", "@")):
        for kind in set(re.findall(r"{(\w+)}", rule.route.replace("@", "{sandbox}"))) - NO_OBJECT:

            def send(reference, rule=rule, kind=kind):
                return outcome(
                    api.call, rule.method, path_of(rule, values | {kind: reference}), body_for(rule)
                )

            check(rule, kind, send)


def test_in_the_path_of_every_page(team, check, values):
    # A preview's address names no workspace, and this caller is in both.
    for rule in (rule for rule in PAGES if rule.roles != "anyone" and rule.route != "preview_sign_in"):
        for kind in set(page_patterns()[rule.route]) - NO_OBJECT:

            def send(reference, rule=rule, kind=kind):
                path, form = (
                    address_of(rule.route, values | {kind: reference}),
                    FORM if rule.method == "POST" else {},
                )
                request = getattr(browser_of(team.owner), rule.method.lower())
                return outcome(request, path, form, headers={"Accept": "application/json"})

            check(rule, kind, send)


def test_in_a_body_or_a_form(team, check, values):
    api = Api(team.owner)
    # Who may use a task's sandbox cannot be changed.
    Task.objects.all().delete()
    for method, route, kind, body in IN_BODIES:

        def send(reference, method=method, route=route, body=body):
            return outcome(api.call, method, route.format(**values), body(reference))

        check(route, kind, send)

    for page, kind, form in IN_FORMS:

        def submit(reference, page=page, form=form):
            return outcome(
                browser_of(team.owner).post,
                address_of(page, values),
                form(reference),
                headers={"Accept": "application/json"},
            )

        check(page, kind, submit)


def test_in_a_message_on_the_socket(team, check, values):
    headers = [(b"authorization", f"Bearer {Api(team.owner).secret}".encode())]

    @async_to_sync
    async def answer(**message):
        socket = WebsocketCommunicator(application, "/api/v1/stream", headers)
        await socket.connect(10)
        await socket.send_json_to({"sandbox": str(values["sandbox"])} | message)
        first = await socket.receive_from(10)
        await socket.disconnect()
        return first

    check("attach", "command", lambda id: answer(type="attach", command=id))
    check("attach", "sandbox", lambda id: answer(type="attach", sandbox=id, command="last"))
    check("start", "sandbox", lambda id: answer(type="start", sandbox=id, command="true"))
    check("join", "share", lambda id: answer(type="join", share=id))
    check("terminal", "sandbox", lambda id: answer(type="terminal", sandbox=id))
    check("connect", "sandbox", lambda id: answer(type="connect", sandbox=id, port=1))
    for kind in ("download", "upload", "watch"):
        check(kind, "sandbox", lambda id, kind=kind: answer(type=kind, sandbox=id, path="x"))
