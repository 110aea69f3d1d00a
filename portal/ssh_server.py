"""Runs the SSH gateway: `python -m portal.ssh_server DESCRIPTOR`, with a listening socket inherited."""

import asyncio
import os
import socket
import sys

import django

if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    django.setup()

    from sandboxes.ssh.gateway import serve

    asyncio.run(serve(socket.socket(fileno=int(sys.argv[1]))))
