"""Measures resuming, forking, and starting from a snapshot that has memory."""

import time
from collections.abc import Iterator

from benchmarks.starts import at_once, first_output, time_bare
from benchmarks.storage import run_or_exit
from benchmarks.support.comparison import Comparison, interleave, timed
from benchmarks.support.installation import OVERCOMMITTED, SIZE, RunningInstallation, running
from sandglass import Sandbox

# Django, from this machine's package index, and a new project with its database.
INSTALL = """
set -e
python3 -m venv /opt/env
/opt/env/bin/pip install -q django==5.2.7
/opt/env/bin/django-admin startproject site_ .
/opt/env/bin/python manage.py migrate
"""
SERVE = "/opt/env/bin/python manage.py runserver 8000"
WAIT = "until curl -s localhost:8000 > /dev/null; do sleep 0.05; done"
REQUEST = b"GET /admin/login/ HTTP/1.0\r\nHost: localhost\r\n\r\n"


def resume() -> Iterator[Comparison]:
    with running("gvisor") as live, Sandbox.create(size=SIZE, client=live.client) as box:

        def ours() -> float:
            box.pause()
            live.wait_until_quiet()
            began = time.perf_counter()
            box.resume()
            seconds = first_output(box) - began
            assert not box.memory_note
            return seconds

        samples = interleave(ours, lambda: time_bare(live), rounds=20)
    yield Comparison("Resume an idle sandbox to first output, gVisor", "Bare `runsc run true`", 2, *samples)


def forks() -> Iterator[Comparison]:
    with running("gvisor", **OVERCOMMITTED) as live, Sandbox.create(size=SIZE, client=live.client) as parent:

        def fork(count: int) -> float:
            live.wait_until_quiet()
            made: list[Sandbox] = []
            seconds = timed(lambda: made.extend(parent.fork(count)))
            at_once([each.delete for each in made])
            return seconds

        samples = interleave(lambda: fork(10), lambda: fork(1), rounds=7)
    yield Comparison("Ten forks of an idle sandbox, gVisor", "One fork", 5, *samples)


def memory_snapshot() -> Iterator[Comparison]:
    with running("gvisor") as live:
        with Sandbox.create(size=SIZE, client=live.client) as source:
            _install_and_serve(source)
            _ask(source)
            source.save_snapshot("serving", memory=True)
        samples = interleave(
            lambda: _until_answer(live, "serving"), lambda: _until_answer(live, None), rounds=5
        )
    yield Comparison(
        "A Django project answering, from a snapshot with memory",
        "Installed and started afresh",
        0.03,
        *samples,
    )


def _until_answer(live: RunningInstallation, snapshot: str | None) -> float:
    live.wait_until_quiet()
    began = time.perf_counter()
    with Sandbox.create(size=SIZE, snapshot=snapshot, client=live.client) as box:
        if not snapshot:
            _install_and_serve(box)
        _ask(box)
        return time.perf_counter() - began


def _install_and_serve(box: Sandbox) -> None:
    run_or_exit(box, INSTALL)
    box.exec(SERVE, background=True)
    run_or_exit(box, WAIT)


def _ask(box: Sandbox) -> None:
    answer = b"".join(getattr(event, "data", b"") for event in box.connect(8000, REQUEST))
    assert b"Django administration" in answer, answer[:500]
