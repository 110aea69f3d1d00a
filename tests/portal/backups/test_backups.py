"""What `backup` refuses, and what a restored copy holds back. A whole restore is among the end-to-end tests."""

import os
import subprocess
from ipaddress import ip_network

import pytest
from django.core.management import call_command
from django.db import connection

from billing.models import Alert
from billing.sweeps import email_alerts
from common.errors import ApiError
from portal.backups.encryption import check_identity, read_recipients, reading, writing
from portal.installation import Installation, Problem
from portal.secret_key.checking import record_key
from portal.system import data_directory
from sandboxes.hosts.client import client_for
from sandboxes.models import Host
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.live import PROGRAMS
from workspaces.models import AuditEvent
from workspaces.sweeps import sweep_webhooks
from workspaces.webhooks.actions import add_webhook, send_test


@pytest.fixture
def back_up(database, settings, tmp_path):
    record_key(settings.SECRET_KEY)
    name = connection.settings_dict["NAME"]
    url = settings.INSTALLATION.private_database_url.replace("/sandglass?", f"/{name}?")

    def run(secret_key):
        argv = [PROGRAMS / "sandglass-server", "backup", tmp_path / "backup", f"--data={tmp_path}/data"]
        environment = PLAIN_ENVIRONMENT | {"DATABASE_URL": url, "SANDGLASS_SECRET_KEY": secret_key}
        return subprocess.run(argv, env=environment, capture_output=True, text=True, umask=0o022)

    return run


def test_an_unencrypted_backup_is_its_owners_alone_and_says_what_it_is(back_up, settings, tmp_path):
    (folder := tmp_path / "backup").mkdir(mode=0o755)

    result = back_up(settings.SECRET_KEY)

    assert "is not encrypted" in result.stdout.splitlines()[-1]
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


def test_a_backup_is_not_taken_with_another_key_than_the_databases(back_up, tmp_path):
    result = back_up("another")

    assert "is not the one that this database is encrypted with" in result.stderr
    assert (result.returncode, (tmp_path / "backup").exists()) == (1, False)


@pytest.fixture
def ssh_key(tmp_path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    return tmp_path / "key"


def test_a_private_key_is_not_taken_for_a_public_one(tmp_path, ssh_key):
    subprocess.run(["age-keygen", "-o", tmp_path / "age.key"], capture_output=True, check=True)

    for mistake in (
        ssh_key,
        tmp_path / "age.key",
        (tmp_path / "age.key").read_text().split()[-1],
        "age1typo",
    ):
        with pytest.raises(Problem, match="takes public keys"):
            read_recipients([f"{ssh_key}.pub", str(mistake)])


def test_a_wrong_private_key_and_a_damaged_file_are_refused(tmp_path, ssh_key):
    subprocess.run(["age-keygen", "-o", tmp_path / "other.key"], capture_output=True, check=True)
    (tmp_path / "recipients.txt").write_text(read_recipients([ssh_key.with_suffix(".pub").read_text()]))
    with writing(tmp_path, "probe") as file:
        file.write(b"content")

    check_identity(tmp_path, ssh_key)
    with pytest.raises(Problem, match="is not the private key"):
        check_identity(tmp_path, tmp_path / "other.key")

    whole = (tmp_path / "probe.age").read_bytes()
    (tmp_path / "probe.age").write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    with pytest.raises(Problem, match="is damaged"), reading(tmp_path, "probe", ssh_key):
        pass


def test_a_backup_finds_the_tasks_files_without_the_variable_that_up_had(tmp_path, monkeypatch):
    (installation := Installation(tmp_path)).portal.mkdir()

    for chosen, folder in (("/srv/files", "/srv/files"), ("", f"{tmp_path}/portal/files")):
        monkeypatch.setenv("SANDGLASS_FILES", chosen)
        data_directory.remember_settings(installation, public_url="http://127.0.0.1")
        monkeypatch.delenv("SANDGLASS_FILES")
        assert os.fspath(installation.files) == folder


@pytest.fixture
def standby(database, settings):
    (marker := settings.INSTALLATION.standby_marker).touch()
    yield
    marker.unlink(missing_ok=True)


def test_a_restored_copy_sends_nothing_until_it_takes_over(team, standby, receiver, settings, eager_tasks):
    settings.WEBHOOKS_INTERNAL = [ip_network("127.0.0.1")]
    webhook, _ = add_webhook(actor=team.admin, url=receiver.url, events=["sandbox.running"])
    send_test(actor=team.admin, webhook=webhook)
    Alert.objects.create(wallet_id=team.workspace.id, key="credit:1:low", message="Credit is low.")

    def sent():
        sweep_webhooks.delay()
        email_alerts.delay()
        return len(receiver.requests), Alert.objects.exclude(emailed_at=None).count()

    assert sent() == (0, 0)
    call_command("take_over")
    assert sent() == (1, 1)
    assert AuditEvent.objects.filter(action="installation.take_over", by_operator=True).exists()


@pytest.mark.parametrize("address", ["https://127.0.0.1:7443", "/the/originals/host/api.sock"])
def test_a_restored_copy_calls_only_its_own_host_until_it_takes_over(standby, settings, address):
    assert client_for(Host(name="local", address=str(settings.INSTALLATION.host.socket)))
    with pytest.raises(ApiError, match="take-over"):
        client_for(Host(name="far", address=address))

    call_command("take_over")
    assert client_for(Host(name="far", address=address))
