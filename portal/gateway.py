"""Runs the SSH gateway, the git proxy and previews.

Run as `python -m portal.gateway SSH HANDOVER`, with SSH's listening socket and one end of the handover inherited.
"""

import asyncio
import gc
import os
import socket
import sys

import django

from hypervisor.system.allocator import reuse_freed_memory
from portal.system.handover import Handover

MAX_PREVIEW_CONNECTIONS = 10_000


def _serve_previews(descriptor: int) -> None:
    from sandboxes.previews.proxy import PreviewConnection

    serving: set[asyncio.Task[None]] = set()

    def take(connection: socket.socket) -> None:
        if len(serving) >= MAX_PREVIEW_CONNECTIONS:
            connection.close()
            return
        serving.add(task := asyncio.create_task(PreviewConnection(connection, handover.give).serve()))
        task.add_done_callback(serving.discard)

    handover = Handover(descriptor, take, asyncio.get_running_loop())


async def _serve(ssh_listener: socket.socket, handover: int) -> None:
    from sandboxes.git import listener
    from sandboxes.ssh import gateway

    _serve_previews(handover)
    # The objects loaded so far are never freed, so the garbage collector can skip them.
    gc.freeze()
    async with asyncio.TaskGroup() as group:
        proxy = group.create_task(listener.serve_git_connections())
        await gateway.serve(ssh_listener)
        proxy.cancel()


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    django.setup()
    reuse_freed_memory()
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2])))
