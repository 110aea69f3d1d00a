"""Creates that fail on a real installation never run, even when their machines have booted."""

import contextlib
import os
import signal

import httpx
import pytest

from benchmarks.support.processes import parent_of
from portal.installation import Installation
from tests.support.waiting import eventually

OPTIONS = {"name": "box", "size": "1vcpu-2gb"}


@pytest.fixture
def live(each_live):
    """Once its host has reported, which the workers of a new installation may be slow to ask for."""
    eventually(lambda: each_live.api.get(f"{each_live.url}/healthz").is_success, seconds=120)
    return each_live


@contextlib.contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def check_that_it_never_ran(live, attempt):
    """Once the sandbox with that label has settled."""
    find = (
        "SELECT id, state, first_started_at, ended_cost FROM sandboxes_sandbox"
        " WHERE labels->>'attempt' = %s AND state NOT IN ('starting', 'deleting')"
    )
    ((sandbox_id, *outcome),) = eventually(lambda: live.query(find, attempt), seconds=120)

    assert outcome == ["deleted", None, 0]
    assert live.client.balance().reserved == 0
    assert str(sandbox_id) not in os.listdir(Installation(live.data).host.pool.sandboxes)


def test_a_create_while_the_daemon_is_down_never_runs_and_its_key_creates_it_later(live):
    options = OPTIONS | {"labels": {"attempt": "daemon-down"}}

    def create():
        return live.api.post("/sandboxes", json=options, headers={"Idempotency-Key": "daemon-down"}).json()

    daemon = live.service(" serve ")
    # Paused, so that it does not bring the daemon back.
    with paused(parent_of(daemon)):
        os.kill(daemon, signal.SIGKILL)
        assert "was not created" in create()["message"]

    check_that_it_never_ran(live, "daemon-down")
    assert create()["id"] == create()["id"] == live.api.get("/sandboxes/box").json()["id"]
    assert live.exec("box", "true").returncode == 0


def test_a_create_whose_caller_gave_up_never_runs(live):
    options = OPTIONS | {"labels": {"attempt": "gave-up"}}

    with paused(live.service(" serve ")):
        with pytest.raises(httpx.ReadTimeout):
            live.api.post("/sandboxes", json=options, timeout=2)
        eventually(lambda: live.api.get("/sandboxes/box").is_success)

    check_that_it_never_ran(live, "gave-up")
