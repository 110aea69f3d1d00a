"""Restarts the host daemon on behalf of a supervisor that is not root and so cannot."""

import os
import select
import signal
import subprocess
import sys
import time

RESTART_SECONDS = 0.5


def keep_running(argv: list[str]) -> None:
    """Returns when standard input closes, which is the supervisor's way to say stop."""
    # Ctrl-C is for the supervisor, which stops the sandboxes first.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)

    while True:
        daemon = subprocess.Popen(
            ["setpriv", "--pdeathsig=TERM", *argv], stdin=subprocess.DEVNULL, start_new_session=True
        )
        process = os.pidfd_open(daemon.pid)
        ready, _, _ = select.select([sys.stdin.fileno(), process], [], [])
        os.close(process)

        daemon.terminate()
        status = daemon.wait()
        if sys.stdin.fileno() in ready:
            return

        print(f"The host daemon exited with status {status}. Starting it again.", file=sys.stderr, flush=True)
        time.sleep(RESTART_SECONDS)
