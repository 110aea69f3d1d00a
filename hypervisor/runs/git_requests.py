"""The runs in which git is waiting for the git proxy. Each knock goes to one of the portals that ask."""

import asyncio

from hypervisor.protocol.messages import GitConnectionRequest


class GitRequestQueue:
    def __init__(self) -> None:
        self._waiting: dict[GitConnectionRequest, None] = {}
        self._any = asyncio.Event()

    def add(self, request: GitConnectionRequest) -> None:
        """A run counts once, however often it knocks."""
        self._waiting[request] = None
        self._any.set()

    async def take(self) -> GitConnectionRequest:
        while not self._waiting:
            self._any.clear()
            await self._any.wait()
        del self._waiting[oldest := next(iter(self._waiting))]
        return oldest
