"""Waits on conditions, and runs things at the same moment."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from common.errors import ApiError


def eventually(condition, seconds=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"It did not happen within {seconds} seconds."
        time.sleep(0.05)
    return value


def at_once(*actions):
    """Runs each action with its own thread and database connection. Returns their results, or their `ApiError`s."""
    barrier = threading.Barrier(len(actions))

    def run(action):
        try:
            barrier.wait()
            return action()
        except ApiError as error:
            return error
        finally:
            connection.close()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(run, actions))
