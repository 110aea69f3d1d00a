"""The spawner: a small process that forks a watchdog for each machine.

Starting Python twice, for the watchdog and for the machine's launcher, would take a sixth of a start. Forks also share
the spawner's memory, which the daemon's own forks could not do for long. This script is run by path, and its standard
input is a socket. Each message is a JSON plan with some descriptors. The spawner exits when the socket closes, and its
watchdogs live on.
"""

import gc
import importlib
import json
import os
import signal
import socket
import sys

if __name__ == "__main__":
    sys.path.append(__file__.rsplit("/", 3)[0])

from hypervisor.machines import watchdog_process

MAX_PLAN_BYTES = 128 * 1024
MAX_DESCRIPTORS = 32


def become_watchdog(plan: dict, descriptors: list[int]) -> None:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.setsid()
        os.chdir(plan["directory"])
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        watchdog_process.run(plan, dict(zip(plan["descriptors"], descriptors, strict=True)))
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=0)
    while (request := socket.recv_fds(requests, MAX_PLAN_BYTES, MAX_DESCRIPTORS))[0]:
        plan, descriptors = json.loads(request[0]), request[1]
        importlib.import_module(plan["launcher"]["module"])
        # A collection in a fork would copy every page that holds an object.
        gc.freeze()
        if os.fork() == 0:
            become_watchdog(plan, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    main()
