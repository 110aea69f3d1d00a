"""The host daemon's process. When the daemon exits, its sandboxes keep running and the next daemon adopts them."""

import asyncio
import fcntl
import gc
import logging
import os
import resource
import signal
import socket

from aiohttp import web

from hypervisor.backends.choice import load_backend
from hypervisor.daemon.host import Host
from hypervisor.daemon.membership import Membership
from hypervisor.daemon.monitor import Monitor
from hypervisor.daemon.routes import make_application
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import KEEP_ALIVE
from hypervisor.settings import Options
from hypervisor.storage.directory import HostDirectory
from hypervisor.system.allocator import reuse_freed_memory
from hypervisor.system.unix_sockets import listen_at

logger = logging.getLogger(__name__)


async def serve(directory: HostDirectory, *, portal_uid: int) -> None:
    os.umask(0o077)
    reuse_freed_memory()
    # Python puts off a full collection in proportion to what survived the last, which need not count the modules.
    gc.freeze()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with (directory.path / "daemon.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise HostError(f"Another host daemon is using {directory.path}.") from None

        directory.pool.open()
        host = Host(directory, load_backend(directory), Options.from_environment())
        await host.network.open()
        await host.adopt_runs()

        monitor = asyncio.create_task(Monitor(host).run_forever())
        await _listen_until_stopped(host, directory, portal_uid)
        monitor.cancel()
        await host.warm_pool.close()
        await host.network.close()
        directory.pool.close(is_unused=host.is_idle)


async def _listen_until_stopped(host: Host, directory: HostDirectory, portal_uid: int) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    membership = Membership(directory.path)
    runner = web.AppRunner(make_application(host, membership), access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    if record := membership.record():
        await web.SockSite(runner, _listen_on(int(str(record["port"]))), ssl_context=membership.tls()).start()
    listener = listen_at(directory.socket)
    os.chown(directory.socket, portal_uid, -1)
    await web.SockSite(runner, listener, backlog=1024).start()
    logger.info("Listening at %s", directory.socket)

    await stopping.wait()
    await runner.cleanup()
    directory.socket.unlink()


def _listen_on(port: int) -> socket.socket:
    both = socket.has_dualstack_ipv6()
    listener = socket.create_server(
        ("", port), family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both
    )
    for option in KEEP_ALIVE:
        listener.setsockopt(*option)
    return listener
