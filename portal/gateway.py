"""Runs the SSH gateway and the git proxy: `python -m portal.gateway DESCRIPTOR`, with SSH's socket inherited."""

import asyncio
import os
import socket
import sys

import django


async def _serve(ssh_listener: socket.socket) -> None:
    from sandboxes.git import listener
    from sandboxes.ssh import gateway

    async with asyncio.TaskGroup() as group:
        proxy = group.create_task(listener.serve_git_connections())
        await gateway.serve(ssh_listener)
        proxy.cancel()


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    django.setup()
    asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1]))))
