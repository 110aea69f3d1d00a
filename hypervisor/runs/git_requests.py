"""The runs in which git is waiting for the git proxy. Each knock goes to one of the portals that ask."""

import asyncio

from hypervisor.protocol.messages import Knock


class Knocks:
    def __init__(self) -> None:
        self._waiting: dict[Knock, None] = {}
        self._any = asyncio.Event()

    def add(self, knock: Knock) -> None:
        """A run counts once, however often it knocks."""
        self._waiting[knock] = None
        self._any.set()

    async def take(self) -> Knock:
        while not self._waiting:
            self._any.clear()
            await self._any.wait()
        del self._waiting[oldest := next(iter(self._waiting))]
        return oldest
