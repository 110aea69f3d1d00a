"""An open page keeps receiving change notifications."""

import asyncio

from channels.layers import get_channel_layer
from channels.testing import WebsocketCommunicator

from common.notifications import group_of
from tests.support.team import Api
from workspaces.web import sockets


def test_a_socket_joins_its_group_again_after_the_channel_layer_has_dropped_it(team, monkeypatch):
    monkeypatch.setattr(sockets, "REJOIN_SECONDS", 0.1, raising=False)
    headers = [(b"authorization", f"Bearer {Api(team.member).secret}".encode())]
    layer, group = get_channel_layer(), group_of(team.workspace.id)

    async def scenario():
        page = WebsocketCommunicator(sockets.ChangeSocket.as_asgi(), "/", headers)
        await page.connect(30)
        await page.receive_json_from(30)
        store, members = layer.connection(0), layer._group_key(group)
        assert await store.delete(members) == 1

        async with asyncio.timeout(10):
            while not await store.zcard(members):
                await asyncio.sleep(0.02)
        await page.disconnect(timeout=30)

    asyncio.run(scenario())
