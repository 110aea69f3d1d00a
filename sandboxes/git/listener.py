"""Listens to every host for guests' git connection requests, and hands the connections to the proxy."""

import asyncio
import contextlib
import logging
import uuid
from collections import Counter

from common.errors import ApiError
from common.rate_limits import limit_rate
from common.threads import in_thread
from hypervisor.client.host import HostError
from hypervisor.protocol.messages import GitConnectionRequest
from sandboxes.git.proxy import GitConnection
from sandboxes.hosts.client import client_for
from sandboxes.hosts.streams import SandboxStream
from sandboxes.models import Host, Sandbox

logger = logging.getLogger(__name__)

HOSTS_SECONDS = 5
# Both limits are for one sandbox. A connection beyond either limit waits in the guest.
MAX_AT_ONCE = 8
MAX_IN_TEN_SECONDS = 100

_open: Counter[uuid.UUID] = Counter()
_connections: set[asyncio.Task[None]] = set()


async def serve_git_connections() -> None:
    # Keyed by address and credentials, which change when a host joins again.
    listening: dict[tuple[str, str], asyncio.Task[None]] = {}
    while True:
        with contextlib.suppress(ApiError):
            found = await in_thread(lambda: list(Host.objects.exclude(address="")))
            hosts = {(host.address, host.encrypted_credentials): host for host in found}
            for gone in listening.keys() - hosts.keys():
                listening.pop(gone).cancel()
            for key, host in hosts.items():
                if key not in listening or listening[key].done():
                    listening[key] = asyncio.create_task(_listen(host))
        await asyncio.sleep(HOSTS_SECONDS)


async def _listen(host: Host) -> None:
    while True:
        with contextlib.suppress(HostError):
            async for request in client_for(host).git_connection_requests():
                if _open[request.sandbox_id] < MAX_AT_ONCE:
                    _open[request.sandbox_id] += 1
                    _connections.add(task := asyncio.create_task(_serve_connection(host.address, request)))
                    task.add_done_callback(_connections.discard)
        await asyncio.sleep(1)


async def _serve_connection(address: str, request: GitConnectionRequest) -> None:
    try:
        if stream := await in_thread(_accept, address, request):
            async with stream:
                await GitConnection(stream, request.run_id).serve()
    except ApiError:
        # Another portal was quicker, or the sandbox has stopped. The agent repeats a request that still waits.
        await asyncio.sleep(0.2)
    except Exception:
        logger.exception("The git proxy failed for sandbox %s", request.sandbox_id)
    finally:
        _open[request.sandbox_id] -= 1
        if not _open[request.sandbox_id]:
            del _open[request.sandbox_id]


def _accept(address: str, request: GitConnectionRequest) -> SandboxStream | None:
    """Returns the stream of the connection that has waited longest. A host is trusted only about its own runs."""
    limit_rate(f"git:{request.sandbox_id}", "connections", most=MAX_IN_TEN_SECONDS, seconds=10)
    own = Sandbox.objects.filter(id=request.sandbox_id, run=request.run_id, disk__host__address=address)
    sandbox = own.select_related("disk__host").first()
    return SandboxStream(sandbox, "git", arguments={"half_close": False}) if sandbox else None
