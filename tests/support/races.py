"""Makes two actions overlap in a chosen way, which would seldom happen by chance."""

import threading

from django.db import connection

from tests.support.waiting import at_once, eventually


def overlapping(first, second, *, first_pauses_at):
    """The first action pauses before a function until the second has ended or waits for a lock.

    Returns both results.
    """
    monkeypatch, module, name = first_pauses_at
    function, paused, ended = getattr(module, name), threading.Event(), threading.Event()

    def pause(*arguments):
        paused.set()
        eventually(lambda: ended.is_set() or _is_a_lock_awaited())
        return function(*arguments)

    def run_second():
        eventually(paused.is_set)
        try:
            return second()
        finally:
            ended.set()

    monkeypatch.setattr(module, name, pause)
    return at_once(first, run_second)


def _is_a_lock_awaited():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted")
        return cursor.fetchone()
