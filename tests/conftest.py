"""The fixtures that many tests share."""

import gc
import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import hypothesis
import pytest
import time_machine
from django.apps import apps
from django.core.cache import cache
from django.db import connection, transaction
from django.db.models.signals import post_migrate

from billing.ledger.verification import find_faults
from sandboxes import sweeps
from sandboxes.fleet.reconcile import reconcile_host
from sandboxes.hosts import client
from sandboxes.image_jobs import runner
from sandboxes.image_jobs.making import attempt_job
from sandboxes.models import Host
from tests.support.fake_host import FakeHost
from tests.support.gitea import Gitea
from tests.support.host_daemon import BACKENDS, SMALL, HostDaemon
from tests.support.live import Live
from tests.support.receiver import Receiver
from tests.support.registry import Registry
from tests.support.stripe import stripe_stand_in
from tests.support.team import Team

# The long ones begin early, so that no core is idle at the end. Two that need no image run while it is built.
FIRST_GROUPS = (
    "browser and git",
    "billing",
    "sandboxes",
    "live",
    "docs",
    "upgrade",
    "faults",
    "gvisor",
    "qemu",
    "portal",
)

# The running installation of each backend.
_installations = {}

# A shell's background job ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Importing and migrating make many lasting objects, which the default of 700 would walk over and over.
gc.set_threshold(50_000)

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def django_db_modify_db_settings():
    """pytest-django asks for this before it creates the test database."""
    argv = [sys.executable, "-m", "tests.support.stores"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stores:
        assert stores.stdout.readline() == b"ready\n"
        yield
    shutil.rmtree(os.environ["SANDGLASS_DATA"])


def empty_database():
    """Transactions really commit in these tests, and the ledger's triggers refuse Django's own flush."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL session_replication_role = replica")
        models = [
            model
            for model in apps.get_models(include_auto_created=True)
            if model._meta.app_label not in ("auth", "contenttypes")
        ]
        cursor.execute(";".join(f"DELETE FROM {model._meta.db_table}" for model in models))
    # This brings back the sizes and prices.
    sandboxes = apps.get_app_config("sandboxes")
    post_migrate.send(sandboxes, app_config=sandboxes, verbosity=0)
    cache.clear()


@pytest.fixture
def database(request, django_db_setup, django_db_blocker):
    if "clock" in request.fixturenames:
        request.getfixturevalue("clock")
    with django_db_blocker.unblock():
        empty_database()
        yield
        assert not list(find_faults())


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        # This is how pytest-django learns that the database is needed. Its own fixtures stay out of the way.
        if "database" in item.fixturenames:
            item.fixturenames.append("db")
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
        if is_slow_repeat(item):
            item.add_marker(pytest.mark.thorough)
    yield
    # Last of all, since pytest-django sorts them too.
    items.sort(key=lambda item: (*FIRST_GROUPS, group_of(item)).index(group_of(item)))


def is_slow_repeat(item):
    """What runs on gVisor as well, and is slow under emulation."""
    is_shared = "installations" in item.fixturenames or item.get_closest_marker("thorough_on_qemu")
    return "qemu" in item.name and is_shared and not item.get_closest_marker("every_run")


def group_of(item):
    """Tests that share something slow to start run on one worker."""
    if "installations" in item.fixturenames and "qemu" in item.name:
        return "live on qemu"
    if {"installations", "browser"} & set(item.fixturenames):
        return "browser and git" if {"browser", "gitea"} & set(item.fixturenames) else "live"
    if "daemons" in item.fixturenames:
        return "qemu" if "qemu" in item.name else "gvisor"
    return item.path.relative_to(Path(__file__).parent).parts[0]


@pytest.fixture
def db(database):
    """Replaces pytest-django's, which would wrap each test in a transaction."""


@pytest.fixture
def team(database):
    return Team.found()


class Clock:
    def __init__(self, traveller):
        self._traveller = traveller

    def advance(self, seconds):
        self._traveller.shift(timedelta(seconds=seconds))

    def move_to(self, *date):
        self._traveller.move_to(datetime(*date, tzinfo=UTC))


@pytest.fixture
def clock():
    """It stands still until it is moved."""
    with time_machine.travel(datetime(2027, 3, 10, 12, tzinfo=UTC), tick=False) as traveller:
        yield Clock(traveller)


@pytest.fixture
def eager_tasks(monkeypatch):
    monkeypatch.setitem(sweeps.sweep.app.conf, "CELERY_TASK_ALWAYS_EAGER", True)
    monkeypatch.setitem(sweeps.sweep.app.conf, "CELERY_TASK_EAGER_PROPAGATES", True)


@pytest.fixture
def fake_host(database, eager_tasks, monkeypatch):
    fake = FakeHost()
    monkeypatch.setattr(client, "client_for", lambda host: fake)
    # A job's own process would not have the fake.
    monkeypatch.setattr(runner, "_watch", lambda job: attempt_job(job.id) or True)
    reconcile_host(Host.objects.create(name="fake", address="fake"))
    return fake


@pytest.fixture(scope="session")
def daemons():
    """Starts the daemon of a backend when it is first asked for."""
    started = {}

    def daemon_of(backend):
        if backend not in started:
            started[backend] = daemon = HostDaemon(backend)
            daemon.start()
            daemon.client.prepare_boot(**SMALL)
        return started[backend]

    yield daemon_of
    for daemon in started.values():
        daemon.remove()


@pytest.fixture(params=BACKENDS)
def host(request, daemons):
    daemon = daemons(request.param)
    yield daemon
    if daemon.process.poll() is not None:
        daemon.start()
    daemon.clear()


@pytest.fixture(scope="session")
def payment_settings():
    with stripe_stand_in() as server:
        yield {
            "STRIPE_API_BASE": server.url,
            "STRIPE_SECRET_KEY": "a key",
            "STRIPE_WEBHOOK_SECRET": "a secret",
        }


@pytest.fixture(scope="session")
def installations(payment_settings):
    def installation_of(backend):
        if backend not in _installations:
            settings = {
                "SANDGLASS_METRICS_TOKEN": "for-prometheus",
                # As in production, a browser then takes all previews for one site.
                "SANDGLASS_PREVIEW_DOMAIN": "previews.localhost",
                "SANDGLASS_MEMORY_OVERCOMMIT": "8",
                "SANDGLASS_CPU_OVERCOMMIT": "16",
                **payment_settings,
            }
            _installations[backend] = Live(
                backend,
                SANDGLASS_WEBHOOKS_INTERNAL="127.0.0.1",
                SANDGLASS_GIT_INTERNAL="127.0.0.1",
                SANDGLASS_REGISTRIES_INTERNAL="127.0.0.1",
                **settings,
            ).__enter__()
        return _installations[backend]

    yield installation_of
    remove_installations()


def remove_installations():
    started = list(_installations.values())
    _installations.clear()
    for installation in started:
        installation.stop()
    for installation in started:
        installation.__exit__()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """An idle installation goes on sweeping, so it is removed when its worker turns to other tests."""
    yield
    groups = ("browser and git", "live")
    if nextitem and group_of(item) in groups and group_of(nextitem) not in (*groups, "live on qemu"):
        remove_installations()


@pytest.fixture
def live(installations):
    """An installation on the quickest backend, for what does not depend on the backend."""
    yield (installation := installations(BACKENDS[-1]))
    installation.reset()


@pytest.fixture(params=BACKENDS)
def each_live(request, installations):
    yield (installation := installations(request.param))
    installation.reset()


@pytest.fixture
def box(each_live):
    """The name of a running sandbox in `each_live`."""
    return each_live.create().name


@pytest.fixture(scope="session")
def gitea():
    with Gitea() as server:
        yield server


@pytest.fixture
def project(gitea):
    """A private repository with a bug on `main`."""
    return gitea.add_project()


@pytest.fixture(scope="session")
def registry():
    with Registry() as server:
        yield server


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server
