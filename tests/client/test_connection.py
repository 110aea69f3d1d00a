"""The sockets that the SDK keeps between calls."""

import asyncio

import pytest
from websockets.asyncio.server import serve

from sandglass.errors import Unreachable
from sandglass.login import Login
from sandglass.transport.connection import Connection


async def echo(socket):
    async for message in socket:
        await socket.send(message)


async def call(connection):
    async with connection.socket("/echo") as socket:
        await socket.send("hello")
        return await socket.recv()


def test_sockets_that_a_restart_ended_cost_one_attempt_between_them():
    async def scenario():
        async with serve(echo, "127.0.0.1", 0) as server:
            connection = Connection(Login(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", "token"))
            await asyncio.gather(*(call(connection) for _ in range(3)))
            assert len(server.connections) == 3
            await asyncio.gather(*(socket.close() for socket in server.connections))

            with pytest.raises(Unreachable):
                await call(connection)
            assert await call(connection) == "hello"
            await connection.close()

    asyncio.run(scenario())
