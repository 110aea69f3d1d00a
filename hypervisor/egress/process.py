"""Forks an egress proxy for each sandbox that needs one, and confines it.

Run as a module, with a socket as its standard input. Each message is a JSON plan with two descriptors: the log of uses,
and a pipe that the proxy closes once it listens. This process never sees a secret. It exits when the socket closes, and
its proxies live on.
"""

import asyncio
import encodings.idna  # noqa: F401 (a proxy can import nothing)
import gc
import json
import logging
import os
import resource
import signal
import socket
import sys
from pathlib import Path
from typing import Any

import dns.rdata

from hypervisor.egress.dialing import Dialer
from hypervisor.egress.server import MAX_CONNECTIONS, Server
from hypervisor.egress.state import ProxyState
from hypervisor.egress.uses import UseWriter
from hypervisor.network.addresses import EGRESS_PORT
from hypervisor.protocol.logs import JsonFormatter
from hypervisor.system import mounts
from hypervisor.system.allocator import reuse_freed_memory
from hypervisor.system.jail import new_uid
from hypervisor.system.unix_sockets import listen_at

_CLONE_NEWNS, _CLONE_NEWIPC, _CLONE_NEWNET = 0x20000, 0x0800_0000, 0x4000_0000
_MS_NOEXEC, _MS_RECURSIVELY_PRIVATE = 8, 0x4000 | 0x40000
_PR_SET_DUMPABLE, _PR_SET_NAME, _PR_SET_NO_NEW_PRIVS = 4, 15, 38
_IP_FREEBIND = 15

_LIMITS = {
    # A connection has two sockets and two pipes.
    resource.RLIMIT_NOFILE: 6 * MAX_CONNECTIONS + 256,
    resource.RLIMIT_AS: 2 * 2**30,
    resource.RLIMIT_FSIZE: 64 * 2**20,
    resource.RLIMIT_NPROC: 0,
    resource.RLIMIT_CORE: 0,
}


def become_proxy(plan: dict[str, Any], log: int, ready: int) -> None:
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.setsid()
    mounts.libc.prctl(_PR_SET_NAME, b"sandglass-proxy", 0, 0, 0)
    with open(plan["namespace"]) as namespace:
        mounts.check(mounts.libc.setns(namespace.fileno(), _CLONE_NEWNET), "the router namespace")

    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    # The gateway has its address only once the machine exists.
    listener.setsockopt(socket.SOL_IP, _IP_FREEBIND, 1)
    listener.bind((plan["gateway"], EGRESS_PORT))
    listener.listen(1024)
    control = listen_at(Path(plan["control"]))

    _confine()
    os.close(ready)
    state = ProxyState(Dialer(plan["gateway"]), UseWriter(log))
    asyncio.run(Server(state).run(listener, control, plan["interface"]))


def _confine() -> None:
    """Leaves the process a user of its own, an empty file system, and no way to start another."""
    uid = new_uid()
    mounts.check(mounts.libc.unshare(_CLONE_NEWNS | _CLONE_NEWIPC), "the proxy's namespaces")
    mounts.mount("none", "/", flags=_MS_RECURSIVELY_PRIVATE)
    mounts.mount("tmpfs", "/run", "tmpfs", mounts.NOSUID_NODEV | _MS_NOEXEC, f"mode=700,size=1m,uid={uid}")
    mounts.enter_root("/run")

    os.setgroups([])
    os.setgid(uid)
    os.setuid(uid)
    for kind, most in _LIMITS.items():
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard),) * 2)
    mounts.check(mounts.libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no new privileges")
    mounts.check(mounts.libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0), "no core dumps")


def main() -> None:
    (handler := logging.StreamHandler()).setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler])
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    reuse_freed_memory()
    dns.rdata.load_all_types()
    # A collection in a fork would copy every page that holds an object.
    gc.freeze()

    requests = socket.socket(fileno=0)
    while (request := socket.recv_fds(requests, 65536, 2))[0]:
        if os.fork() == 0:
            try:
                become_proxy(json.loads(request[0]), *request[1])
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(0)
        for descriptor in request[1]:
            os.close(descriptor)


if __name__ == "__main__":
    main()
