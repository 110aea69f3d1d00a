"""Starting, `doctor` and backups with a PostgreSQL that the operator brings, and with PgBouncer before it."""

import subprocess

import psycopg
import pytest
from django.db import connection

from portal.database.clients import PostgresClients
from portal.installation import Problem
from portal.system import programs
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.external_servers import pgbouncer
from tests.support.live import PROGRAMS


@pytest.fixture
def direct_url(database, settings):
    name = connection.settings_dict["NAME"]
    return settings.INSTALLATION.private_database_url.replace("/sandglass?", f"/{name}?")


@pytest.fixture
def pooled_url(database, settings):
    with pgbouncer(settings.INSTALLATION.sockets) as port:
        yield f"postgresql://sandglass@127.0.0.1:{port}/{connection.settings_dict['NAME']}"


@pytest.fixture
def run(settings, tmp_path):
    def run(*arguments, **variables):
        common = {"SANDGLASS_SECRET_KEY": settings.SECRET_KEY, "REDIS_URL": settings.REDIS_URL}
        argv = [PROGRAMS / "sandglass-server", *arguments, f"--data={tmp_path}/data"]
        return subprocess.run(
            argv, env=PLAIN_ENVIRONMENT | common | variables, capture_output=True, text=True
        )

    return run


BOOTSTRAP = ("bootstrap", "--owner=owner@example.com", "--no-host")


def test_a_start_leaves_no_lock_in_the_pooler_and_the_next_is_checked(run, pooled_url):
    first = run(*BOOTSTRAP, DATABASE_URL=pooled_url)

    assert first.returncode == 0, first.stderr
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")
        assert cursor.fetchone() == (0,)
    assert "kept in USD" in run(*BOOTSTRAP, DATABASE_URL=pooled_url, SANDGLASS_CURRENCY="JPY").stderr


def test_a_backup_goes_around_the_pooler(run, pooled_url, direct_url, tmp_path):
    backup = ("backup", tmp_path / "backup")

    refused = run(*backup, DATABASE_URL=pooled_url)
    saved = run(*backup, DATABASE_URL=pooled_url, SANDGLASS_DIRECT_DATABASE_URL=direct_url)

    assert "Set SANDGLASS_DIRECT_DATABASE_URL" in refused.stderr
    assert saved.returncode == 0, saved.stderr
    # `pg_dump` empties the search path of its session, which the pooler would lend to the portal next.
    with psycopg.connect(pooled_url) as client:
        assert client.execute("SELECT count(*) FROM workspaces_user").fetchone() == (0,)


def test_doctor_names_a_pooler_and_a_redis_that_does_not_answer(run, pooled_url, tmp_path):
    result = run("doctor", DATABASE_URL=pooled_url, REDIS_URL=f"unix://{tmp_path}/none.sock")

    problems = [line for line in result.stdout.splitlines() if line.startswith("PROBLEM")]
    assert ["PgBouncer" in problems[0], "REDIS_URL did not answer" in problems[1]] == [True, True]
    assert result.returncode == 1


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Lays out Debian's folders, with a `pg_dump` of one other version than the server's."""
    real = programs.postgres_programs()
    other = tmp_path / "99/bin"
    other.mkdir(parents=True)
    for name in ("initdb", "pg_dump"):
        (other / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) 99.1'\n")
        (other / name).chmod(0o755)
    monkeypatch.setattr(programs, "_DEBIAN_POSTGRES", tmp_path)
    monkeypatch.setenv("PATH", str(other))
    return real


def test_pg_dump_is_of_the_servers_version_and_not_the_newest(
    direct_url, installed, settings, tmp_path, monkeypatch
):
    monkeypatch.setenv("DATABASE_URL", direct_url)
    version = connection.pg_version // 10000
    with pytest.raises(Problem, match=f"apt-get install postgresql-client-{version}$"):
        PostgresClients.find(settings.INSTALLATION)

    # Debian's package of the clients alone has no `initdb`.
    (folder := tmp_path / f"{version}/bin").mkdir(parents=True)
    for name in ("pg_dump", "pg_restore"):
        (folder / name).symlink_to(installed / name)
    with (tmp_path / "dump").open("wb") as dump:
        PostgresClients.find(settings.INSTALLATION).run("pg_dump", "--schema-only", stdout=dump)

    assert "CREATE TABLE public.workspaces_user" in (tmp_path / "dump").read_text()
