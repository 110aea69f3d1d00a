"""Restarts the host daemon whenever it exits. The portal's supervisor cannot do this, because it is not root."""

import os
import select
import signal
import subprocess
import sys
import time

RESTART_SECONDS = 0.5


def keep_running(argv: list[str]) -> None:
    """Runs the daemon until standard input closes, which is how the portal's supervisor says to stop."""
    # Ctrl-C is handled by the portal's supervisor, which stops the sandboxes first.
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
