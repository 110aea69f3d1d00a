"""The queue of runs in which git is waiting for the git proxy. Each request goes to one listening portal."""

import asyncio

from hypervisor.protocol.messages import GitConnectionRequest


class GitRequestQueue:
    def __init__(self) -> None:
        self._waiting: dict[GitConnectionRequest, None] = {}
        self._any = asyncio.Event()

    def add(self, request: GitConnectionRequest) -> None:
        """Queues a request. A run is queued only once, however often its agent repeats the request."""
        self._waiting[request] = None
        self._any.set()

    async def take(self) -> GitConnectionRequest:
        while not self._waiting:
            self._any.clear()
            await self._any.wait()
        del self._waiting[oldest := next(iter(self._waiting))]
        return oldest
