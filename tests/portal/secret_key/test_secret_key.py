"""The wrong secret key is refused, and a rotation loses nothing."""

import ast
import subprocess
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from allauth.mfa.utils import decrypt as decrypt_second_factor
from django.core.management import call_command
from django.db import connection, transaction
from django.utils import timezone

from common.encryption import can_decrypt, decrypt, decrypt_unless_lost, encrypt
from common.errors import ApiError
from common.models import KeyRecord
from portal.installation import Installation, Problem
from portal.secret_key import actions, rotation
from portal.secret_key.checking import key_matches_database, record_key, refuse_wrong_key
from portal.secret_key.stored import encrypted_fields, filled_rows
from portal.sweeps import confirm_key
from sandboxes.fleet.actions import invite_host
from sandboxes.models import Host, JoinToken, Sandbox
from sandboxes.secrets.actions import SecretChanges, set_secret
from sandboxes.secrets.delivery import secrets_for_host
from sandboxes.ssh.identity import public_key
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.live import PROGRAMS
from tests.support.sandboxes import create, fresh
from tests.support.team import OPERATOR, Api, browser_of
from tests.support.waiting import at_once, eventually
from workspaces.models import AuditEvent
from workspaces.webhooks.actions import add_webhook

OLD, NEW, NEWER = "only for tests", "the second key", "the third key"
SERVER_PACKAGES = ("billing", "common", "portal", "sandboxes", "workspaces")


@pytest.fixture
def portal(database, settings, tmp_path, monkeypatch):
    """A data directory that has the key in its file."""
    monkeypatch.delenv("SANDGLASS_SECRET_KEY")
    settings.INSTALLATION = installation = Installation(tmp_path)
    installation.portal.mkdir()
    (installation.portal / "secret_key").write_text(OLD)
    return installation


@pytest.fixture
def rotate(portal, settings):
    """Rotates the key, and goes on as a portal that has been started again."""

    def run(new_key, **options):
        actions.rotate(portal, new_key, **options)
        settings.SECRET_KEY = portal.secret_key

    return run


def test_all_that_depends_on_the_key_survives_two_rotations(team, fake_host, rotate, monkeypatch):
    monkeypatch.setattr(rotation, "BATCH_ROWS", 2)
    api, browser, host_key = Api(team.admin), browser_of(team.admin), public_key()
    boxes = [create(team.admin, size="1vcpu-2gb", env={"WORD": f"value {n}"}) for n in range(3)]
    host = Host.objects.create(name="far", encrypted_credentials=encrypt({"secret": "of the host"}))
    set_secret(
        actor=team.admin, name="KEY", changes=SecretChanges("of the workspace", hosts=["api.example.com"])
    )
    keeper = create(team.admin, size="1vcpu-2gb", secrets=["KEY"])
    app = TOTP.activate(team.owner.user, "JBSWY3DPEHPK3PXP").instance
    recovery = RecoveryCodes.activate(team.owner.user)
    codes = recovery.generate_codes()

    def repeat_requests():
        token = api.call("POST", "/tokens", {"name": "once"}, **{"Idempotency-Key": "one"})
        box = api.call("POST", "/sandboxes", {"size": "1vcpu-2gb"}, **{"Idempotency-Key": "two"})
        return token.json()["token"], box.json()["id"]

    answers = repeat_requests()
    rotate(NEW)
    rotate(NEWER)

    for row in (host, app, recovery.instance):
        row.refresh_from_db()
    assert [decrypt(fresh(box).encrypted_env)["WORD"] for box in boxes] == ["value 0", "value 1", "value 2"]
    assert decrypt(host.encrypted_credentials) == {"secret": "of the host"}
    assert [each.value for each in secrets_for_host(fresh(keeper)).bound] == ["of the workspace"]
    assert (decrypt_second_factor(app.data["secret"]), recovery.generate_codes()) == (
        "JBSWY3DPEHPK3PXP",
        codes,
    )
    assert (repeat_requests(), public_key()) == (answers, host_key)
    assert browser.get("/account/").status_code == 200
    assert AuditEvent.objects.filter(action="secret_key.rotate", by_operator=True).count() == 2

    stored = [
        value for field in encrypted_fields() for (value,) in filled_rows(field).values_list(field.name)
    ]
    assert {(can_decrypt(value, NEWER), can_decrypt(value, OLD)) for value in stored} == {(True, False)}


def test_a_session_that_a_new_password_ended_stays_ended(team, rotate):
    browser = browser_of(team.admin)
    team.admin.user.set_password("another one entirely")
    team.admin.user.save()

    rotate(NEW)

    assert browser.get("/account/").status_code == 302


def test_after_a_leak_the_sessions_and_the_host_key_are_replaced_too(team, rotate):
    browser, host_key = browser_of(team.admin), public_key()
    webhook, secret = add_webhook(actor=team.admin, url="https://example.com/", events=[])

    rotate(NEW, leaked=True)

    webhook.refresh_from_db()
    assert (browser.get("/account/").status_code, decrypt(webhook.encrypted)["secret"]) == (302, secret)
    assert public_key() != host_key


def interrupt(*_, **__):
    raise KeyboardInterrupt


def test_a_rotation_that_is_interrupted_before_its_commit_changes_nothing(portal, rotate, monkeypatch):
    invite_host(operator=OPERATOR, name="far")
    token = decrypt(JoinToken.objects.get().encrypted)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(rotation, "audit_operator", interrupt)
        rotate(NEW)

    assert (portal.secret_key, key_matches_database(OLD), decrypt(JoinToken.objects.get().encrypted)) == (
        OLD,
        True,
        token,
    )
    rotate(NEWER)
    assert (portal.secret_key, decrypt(JoinToken.objects.get().encrypted)) == (NEWER, token)


def test_a_rotation_that_is_interrupted_after_its_commit_is_finished_by_the_next(portal, rotate, monkeypatch):
    invite_host(operator=OPERATOR, name="far")
    token = decrypt(JoinToken.objects.get().encrypted)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(actions, "_adopt_next_key", interrupt)
        rotate(NEW)

    with pytest.raises(Problem, match="was interrupted"):
        call_command("bootstrap", owner="owner@example.com", no_host=True)
    rotate(NEWER, lost=True)
    assert (portal.secret_key, decrypt(JoinToken.objects.get().encrypted)) == (NEW, token)


def test_a_key_from_the_environment_is_not_written_to_disk(portal, monkeypatch):
    record_key(NEW)
    monkeypatch.setenv("SANDGLASS_SECRET_KEY", NEW)

    for _ in range(2):
        actions.rotate(portal, NEWER)

    assert key_matches_database(NEWER)
    assert [path.read_text() for path in portal.portal.iterdir()] == [OLD]


def test_a_rotation_is_refused_while_another_portal_runs(portal, rotate, monkeypatch):
    record_key(OLD)
    monkeypatch.setenv("DATABASE_URL", "postgresql://shared/sandglass")
    refused = threading.Event()

    def run_a_portal():
        while not refused.wait(0.05):
            confirm_key()

    def try_to_rotate():
        try:
            with pytest.raises(Problem, match="Another portal is running"):
                rotate(NEW)
        finally:
            refused.set()

    at_once(run_a_portal, try_to_rotate)

    monkeypatch.setattr(rotation, "QUIET_FOR", timedelta(seconds=0.2))
    assert key_matches_database(OLD)
    rotate(NEW)
    assert key_matches_database(NEW)


def test_a_portal_that_missed_the_rotation_stores_nothing(team, fake_host, portal, client):
    actions.rotate(portal, NEW)

    with pytest.raises(ApiError, match="secret key is not the installation's"):
        add_webhook(actor=team.admin, url="https://example.com/", events=[])
    assert client.get("/readyz").status_code == 503


def test_a_rotation_waits_for_a_transaction_that_has_encrypted_something(portal, settings):
    record_key(OLD)
    has_encrypted = threading.Event()

    def is_waited_for():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0]

    @transaction.atomic
    def store_slowly():
        encrypted = encrypt("late")
        has_encrypted.set()
        eventually(is_waited_for)
        JoinToken.objects.create(name="far", encrypted=encrypted, expires_at=timezone.now())

    at_once(store_slowly, lambda: has_encrypted.wait() and actions.rotate(portal, NEW))

    settings.SECRET_KEY = NEW
    assert decrypt(JoinToken.objects.get().encrypted) == "late"


@pytest.mark.parametrize(
    "store",
    [
        lambda team: record_key(OLD),
        lambda team: add_webhook(actor=team.admin, url="https://example.com/", events=[]),
        lambda team: TOTP.activate(team.owner.user, "JBSWY3DPEHPK3PXP"),
        lambda team: browser_of(team.admin),
    ],
    ids=["the record", "an encrypted column", "a second factor", "a session"],
)
def test_any_one_stored_value_gives_the_wrong_key_away(team, store, settings):
    store(team)
    settings.SECRET_KEY, records = NEW, KeyRecord.objects.count()

    with pytest.raises(Problem, match="key in SANDGLASS_SECRET_KEY is not the one"):
        call_command("bootstrap", owner="owner@example.com", no_host=True)
    assert (key_matches_database(OLD), KeyRecord.objects.count()) == (True, records)


def test_a_variable_that_hides_the_right_key_is_named(portal, monkeypatch):
    """As when a backup from before a rotation has been restored."""
    record_key(OLD)
    monkeypatch.setenv("SANDGLASS_SECRET_KEY", NEW)

    with pytest.raises(Problem, match="Unset the variable"):
        refuse_wrong_key(portal.secret_key)


def test_a_snapshot_of_the_database_from_before_a_rotation_still_has_its_key(portal, rotate):
    before = record_key(OLD)
    rotate(NEW)
    before.save()

    with pytest.raises(Problem, match="from before a rotation") as refused:
        refuse_wrong_key(portal.secret_key)
    assert Path(str(refused.value).split()[-1].rstrip(".")).read_text() == OLD


def test_a_forgotten_database_url_does_not_cost_the_key(portal):
    argv = [PROGRAMS / "sandglass-server", "rotate-key", f"--data={portal.path}"]

    result = subprocess.run(argv, env=PLAIN_ENVIRONMENT, capture_output=True, text=True)

    assert ("Set the DATABASE_URL" in result.stderr, portal.secret_key) == (True, OLD)


def test_a_lost_key_is_given_up_only_when_asked(team, portal, rotate):
    record_key(OLD)
    (portal.portal / "secret_key").unlink()

    with pytest.raises(Problem, match="rotate-key --lost"):
        rotate(NEW)
    rotate(NEW, lost=True)

    assert (portal.secret_key, key_matches_database(NEW), decrypt(encrypt("works"))) == (NEW, True, "works")
    assert AuditEvent.objects.filter(action="secret_key.replace_lost").exists()


WITH_SECRETS = {"name": "web", "size": "1vcpu-2gb", "env": {"WORD": "secret"}, "on_start": "serve"}


def test_a_preset_keeps_its_secrets_through_a_rotation(team, fake_host, rotate):
    api = Api(team.admin)
    api.call("POST", "/presets", WITH_SECRETS)

    rotate(NEW)

    made = api.call("POST", "/sandboxes", {"preset": "web"}).json()
    assert (made["on_start"], Sandbox.objects.get().variables) == ("serve", {"WORD": "secret"})


def test_what_a_lost_key_encrypted_can_be_listed_and_replaced_but_not_used(team, fake_host, portal, rotate):
    record_key(OLD)
    Api(team.admin).call("POST", "/presets", WITH_SECRETS)
    box = create(team.admin, preset="web")
    (portal.portal / "secret_key").unlink()

    rotate(NEW, lost=True)

    api, browser = Api(team.admin), browser_of(team.admin)
    for path in ("/sandboxes", f"/sandboxes/{box.id}", "/presets"):
        assert api.call("GET", path).status_code == 200, path
    for path in ("sandboxes/", f"sandboxes/{box.id}/", "new-sandbox/", "presets/web/edit/"):
        assert browser.get(f"/w/acme/{path}", follow=True).status_code == 200, path
    assert "another secret key" in api.call("POST", "/sandboxes", {"preset": "web"}).text
    assert api.call("DELETE", f"/sandboxes/{box.id}").status_code == 200
    api.call("POST", "/presets", WITH_SECRETS | {"replace": True})
    assert api.call("POST", "/sandboxes", {"preset": "web"}).json()["env"] == ["WORD"]


def test_a_process_with_the_wrong_key_does_not_take_a_value_for_lost(database, settings):
    record_key(OLD)
    stored = encrypt({"WORD": "secret"})
    settings.SECRET_KEY = NEW

    with pytest.raises(ApiError, match="not the installation's"):
        decrypt_unless_lost(stored)


def server_modules():
    root = Path(__file__).parents[3]
    for path in (path for package in SERVER_PACKAGES for path in (root / package).rglob("*.py")):
        yield str(path.relative_to(root)), ast.parse(path.read_text())


def unrotated_uses(tree):
    """The lines on which the result of `encrypt` is not given the name of a column that a rotation covers."""
    columns = {name for field in encrypted_fields() for name in (field.name, field.column)}
    named = []
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword):
            named.append((node.arg, node.value))
        elif isinstance(node, ast.Assign):
            named.append((ast.unparse(node.targets[0]).rpartition(".")[2], node.value))
        elif isinstance(node, ast.Dict):
            named += [
                (getattr(key, "value", None), value)
                for key, value in zip(node.keys, node.values, strict=True)
            ]

    covered = {call for name, value in named if name in columns for call in ast.walk(value)}
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [
        call.lineno
        for call in calls
        if ast.unparse(call.func) in ("encrypt", "encryption.encrypt") and call not in covered
    ]


def test_every_encrypted_value_goes_to_a_column_that_a_rotation_covers():
    """Give a new column a name that begins with `encrypted`."""
    assert unrotated_uses(
        ast.parse("Webhook(encrypted=encrypt(url))\nhook.password = encrypt(password)")
    ) == [2]

    others = {path: len(lines) for path, tree in server_modules() if (lines := unrotated_uses(tree))}

    assert others == {
        # A guest holds a Git LFS ticket for one transfer, and nothing stores it.
        "sandboxes/git/lfs.py": 1,
        # allauth keeps second factors in its own table, which a rotation covers by itself.
        "workspaces/login/allauth_adapters.py": 1,
        # A copy of a response is kept for a minute, in Redis.
        "workspaces/login/repeats.py": 1,
    }


def test_nothing_else_derives_anything_from_the_key():
    """Use `encrypt` or `keyed_digest`, whose results outlast a rotation."""
    ways = {"SECRET_KEY", "salted_hmac", "signing", "Signer", "TimestampSigner", "Fernet"}
    users = {
        path
        for path, tree in server_modules()
        for node in ast.walk(tree)
        if getattr(node, "attr", getattr(node, "id", None)) in ways
    }

    assert users == {
        "common/encryption.py",
        "portal/management/commands/bootstrap.py",
        "portal/secret_key/stored.py",
        "portal/settings.py",
        # After a rotation, a browser gets a new pass for its preview by itself.
        "sandboxes/previews/sign_in.py",
        "sandboxes/ssh/identity.py",
    }
