"""Holds many connections to a server open at the same moment."""

import resource
import socket
from collections.abc import Callable
from contextlib import ExitStack

ECHO_SERVER = """
import asyncio, resource, sys
async def echo(reader, writer):
    while data := await reader.read(4096):
        writer.write(data)
    writer.close()
async def main():
    server = await asyncio.start_server(echo, "127.0.0.1", int(sys.argv[1]), backlog=2048)
    print("listening", flush=True)
    await server.serve_forever()
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
asyncio.run(main())
"""


def echo_on_many(port: int, count: int, while_open: Callable[[], object] = lambda: None) -> None:
    """Checks that each of `count` connections gets its own message back, before and after `while_open`."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with ExitStack() as stack:
        address = ("127.0.0.1", port)
        connections = [stack.enter_context(socket.create_connection(address, 120)) for _ in range(count)]
        _echo_on_each(connections)
        while_open()
        _echo_on_each(connections)


def _echo_on_each(connections: list[socket.socket]) -> None:
    for number, connection in enumerate(connections):
        connection.sendall(b"%08d" % number)
    for number, connection in enumerate(connections):
        assert connection.recv(8) == b"%08d" % number
