"""Injects faults under a mixed load, and then checks each promise of docs/guarantees.md.

As root: `.venv/bin/python -m tests.faults.harness [--faults 200] [--seed 1]`. The seed fixes the order of
the faults and the users' choices, but not the timing.
"""

import argparse
import contextlib
import itertools
import random
import re
import subprocess
import time
from collections import Counter

import httpx

from hypervisor.client.host import HostClient
from sandglass import Sandbox, Snapshot
from tests.faults.injection import KINDS, Saboteur
from tests.faults.load import HAS_FORKS, HAS_RUN, IS_SAVED, User, create_on
from tests.faults.observer import Observer, machines_of
from tests.support.fleet import fleet
from tests.support.host_daemon import BACKENDS
from tests.support.waiting import eventually

# Holds are short enough to be renewed and settled many times, but long enough to outlast any fault.
SETTINGS = {"SANDGLASS_HOLD_SECONDS": "180", "SANDGLASS_MEMORY_OVERCOMMIT": "4", "expects_errors": True}
COUNTING = "n=0; while sleep 1; do echo $((n += 1)); done"
# These steps end so quickly that a fault would seldom hit one by chance.
INTERRUPTED_STEPS = ["create_another", "pause", "snapshot", "resume", "upload", "fork"]


def withstand(live, hosts, *, faults, seed, say=lambda text: None):
    chance, observer = random.Random(seed), Observer(hosts)
    before = {str(run) for (run,) in live.query("SELECT id FROM sandboxes_run")}
    observer.start()
    counters = [create_on(host).exec(COUNTING, background=True) for host in hosts]
    spared = {run for host in hosts for run in machines_of(host)}
    users = [User(f"user-{n}", host, chance.random()) for n, host in enumerate([*hosts, hosts[-1]])]
    for user in users:
        user.start()

    injected, interrupted, saboteur = Counter(), Counter(), Saboteur(live, hosts, chance, spared)
    aims = itertools.cycle([*INTERRUPTED_STEPS, None])
    try:
        while injected.total() < faults:
            for kind in chance.sample(KINDS, len(KINDS)):
                if injected.total() == faults:
                    break
                user = chance.choice(users)
                step = _catch_in(user, next(aims))
                if saboteur.inject(kind, user.machine):
                    injected[kind] += 1
                    interrupted.update([step] if step else [])
                    say(f"{injected.total():4} {kind}{f', during {step}' if step else ''}")
                    # Some faults follow the previous fault immediately, and the others leave the users time to work.
                    if chance.random() < 0.7:
                        eventually(lambda: _answers(live), seconds=120)
                        time.sleep(chance.uniform(0.5, 2))
    except BaseException:
        observer.ending.set()
        raise
    finally:
        for user in users:
            user.ending.set()
    for user in users:
        user.join()

    _check_recovery(live, hosts, users, counters)
    _check_refused_requests(live, users)
    _check_nothing_leaks(live, hosts)
    observer.ending.set()
    runs = _check_charges(live, observer, before)
    return injected, interrupted, sum((user.outcomes for user in users), Counter()), runs


def _catch_in(user, step):
    """Returns the step once the user is in the middle of it, or None if an earlier fault keeps the user from it."""
    user.wanted_step, deadline = step, time.monotonic() + 10
    while step and user.step != step and time.monotonic() < deadline:
        time.sleep(0.002)
    user.wanted_step = None
    return step if user.step == step else None


def _answers(live):
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(f"{live.url}/readyz", trust_env=False, timeout=30).is_success
    return False


def _check_recovery(live, hosts, users, counters):
    def is_settled():
        stuck = live.query(
            "SELECT 1 FROM sandboxes_sandbox WHERE state IN ('starting', 'pausing', 'stopping', 'deleting')"
        )
        stuck += live.query("SELECT 1 FROM sandboxes_snapshot WHERE NOT is_ready AND deleted_at IS NULL")
        unheard = live.query("SELECT 1 FROM sandboxes_host WHERE seen_at < now() - interval '5 seconds'")
        recorded = {str(run) for (run,) in live.query("SELECT id FROM sandboxes_run WHERE ended_at IS NULL")}
        frozen = {
            str(run) for (run,) in live.query("SELECT run_id FROM sandboxes_pause WHERE frozen_mib > 0")
        }
        machines = {run for host in hosts for run in machines_of(host)}
        return not stuck and not unheard and recorded == machines - frozen

    eventually(lambda: _answers(live), seconds=120)
    eventually(is_settled, seconds=180)
    for user in users:
        user.check_for_the_last_time()
        assert not user.broken_promises, user.broken_promises

    for counter in counters:
        lines = b"".join(event.data for event in counter.output(follow=False)).split()
        assert (counter.state, list(map(int, lines))) == ("running", list(range(1, len(lines) + 1)))


def _check_refused_requests(live, users):
    for user in users:
        for attempt, error in user.refused_creates.items():
            assert not live.query(HAS_RUN, attempt), f"The create {attempt} ran despite {error!r}"
        for name, error in user.refused_snapshots.items():
            assert not live.query(IS_SAVED, name), f"The snapshot {name} was saved despite {error!r}"
        for name, error in user.refused_forks.items():
            assert not live.query(HAS_FORKS, name), f"A fork {name} ran despite {error!r}"


def _check_nothing_leaks(live, hosts):
    for made in [*Sandbox.list(client=live.client), *Snapshot.list(client=live.client)]:
        made.delete()
    for host in hosts:
        eventually(lambda host=host: not _leftovers(host.installation.host), seconds=120)
    assert live.client.balance().reserved == 0
    assert not live.query("SELECT 1 FROM billing_storage WHERE subject_kind = 'sandbox'")


def _leftovers(directory):
    """Finds leaked resources. The warm pool may keep a disk and an interface for each machine, plus its spares."""
    folders = {directory.runs, *directory.pool.path.iterdir()} - {directory.pool.blank_disks}
    rules = subprocess.check_output(["nsenter", f"--net={directory.path}/network", "nft", "list", "ruleset"])
    counts = [len(list(directory.pool.blank_disks.iterdir())), len(set(re.findall(rb"box\d+", rules)))]
    spares = HostClient(str(directory.socket)).report().warm_pool_target.blank_disks
    surplus = max(counts) - len(list(directory.warm.iterdir())) - spares
    return [path for folder in folders for path in folder.iterdir()] or surplus > 0


def _check_charges(live, observer, runs_before):
    live.manage("verify-ledger")
    runs = live.query(
        "SELECT hold.id::text, billed_seconds, charged, nanos_per_hour, sum(seconds), sum(amount) FROM "
        "billing_hold hold"
        " JOIN billing_usage ON hold_id = hold.id GROUP BY hold.id"
    )
    for run_id, seconds, charged, nanos_per_hour, *posted in runs:
        assert posted == [seconds, charged] == [seconds, seconds * nanos_per_hour // 3600], run_id
        assert run_id in runs_before or seconds <= observer.most_seconds(run_id), run_id
    assert not live.query(
        "SELECT run.id FROM sandboxes_run run JOIN billing_hold hold ON hold.id = run.hold_id"
        " WHERE billed_seconds > extract(epoch FROM stop_requested_at - run.started_at) + 0.001 AND billed_seconds > 0"
    ), "A second after a request to pause or stop was charged"
    return len(runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with fleet(*((backend, {}) for backend in BACKENDS), **SETTINGS) as (installation, machines):
        result = withstand(installation, machines, **vars(options), say=lambda text: print(text, flush=True))
    print("Every promise held.")
    for heading, figures in zip(
        ("Faults", "Aimed at", "The users' steps", "Runs charged"), result, strict=True
    ):
        print(f"{heading}: {figures}")
