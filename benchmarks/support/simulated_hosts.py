"""Simulates many hosts in one process. They run no machines, and serve only the API calls that a sweep makes."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from aiohttp import web

from hypervisor.protocol.messages import NetworkPolicy

CORES, MEMORY_MIB = 64, 512 * 1024


class Fleet:
    """The simulated hosts. Their clock stands still until `set_clock` moves it."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._leases: dict[str, dict[str, float]] = {}

    async def add_host(self, path: str, leases: dict[str, float]) -> None:
        # "Stock" is the host API's name for the warm pool.
        warm_pool: dict[str, object] = {}

        async def report(request: web.Request) -> web.Response:
            common = {"state": "running", "seconds": self._seconds, "network_digest": NetworkPolicy().digest}
            runs = [{"id": run, "lease_seconds": lease, **common} for run, lease in leases.items()]
            capacity = {
                "cores": CORES,
                "memory_mib": MEMORY_MIB,
                "accepting": True,
                "warm_pool_target": warm_pool,
            }
            return web.json_response({"isolation": "microvm", "runs": runs, **capacity})

        async def store(request: web.Request) -> web.Response:
            (warm_pool if request.path == "/warm-pool" else leases).update(json.loads(await request.read()))
            return web.Response(status=204)

        application = web.Application()
        application.add_routes(
            [web.get("/report", report), web.put("/leases", store), web.put("/warm-pool", store)]
        )
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        await web.UnixSite(runner, path).start()
        Path(path).chmod(0o666)
        self._leases[path] = leases

    async def set_clock(self, seconds: float) -> None:
        self._seconds = seconds

    async def shortest_lease(self) -> float:
        return min(lease for leases in self._leases.values() for lease in leases.values())


class FleetClient:
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def call(self, method: str, *arguments: object) -> Any:
        self._pipe.send((method, arguments))
        return self._pipe.recv()


@contextmanager
def simulated_fleet() -> Iterator[FleetClient]:
    context = get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    try:
        yield FleetClient(ours)
    finally:
        process.kill()


def _serve(pipe: Connection) -> None:
    async def answer_calls() -> None:
        fleet = Fleet()
        while True:
            method, arguments = await asyncio.to_thread(pipe.recv)
            pipe.send(await getattr(fleet, method)(*arguments))

    asyncio.run(answer_calls())
