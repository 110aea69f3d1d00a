"""Drives a running QEMU through its control socket."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from qemu.qmp import EventListener, QMPClient, QMPError

from hypervisor.machines.watchdog import Watchdog
from hypervisor.protocol.errors import HostError
from hypervisor.system.unix_sockets import short_address

CONTROL_SOCKET = "control.sock"

_OVER = ("none", "completed", "failed", "cancelled")
# QEMU's default suits a network.
_BYTES_PER_SECOND = 2**36


class Control:
    def __init__(self, client: QMPClient) -> None:
        self._client = client

    async def execute(self, command: str, **arguments: Any) -> Any:
        return await self._client.execute(command, arguments)

    async def transfer(self, command: str, *, with_memory: bool, uri: str = "file:/vm/state") -> None:
        """Saves or loads the machine's state. A boot snapshot's memory is left out, as it is in a separate file."""
        wanted = {"x-ignore-shared": not with_memory, "events": True}
        capabilities = [{"capability": name, "state": state} for name, state in wanted.items()]
        await self.execute("migrate-set-capabilities", capabilities=capabilities)

        events = EventListener("MIGRATION")
        with self._client.listen(events):
            await self.execute(command, uri=uri)
            async for event in events:
                match event["data"]:
                    case {"status": "completed"}:
                        return
                    case {"status": "failed"}:
                        cause = (await self.execute("query-migrate")).get("error-desc", "")
                        raise HostError(f"QEMU could not transfer the machine's state. {cause}".strip())

    async def save_to(self, path: Path) -> None:
        await self.execute("migrate-set-parameters", **{"max-bandwidth": _BYTES_PER_SECOND})
        await self.transfer("migrate", with_memory=True, uri=await self._hand_over(path, "wb"))

    async def load_from(self, path: Path) -> None:
        await self.transfer("migrate-incoming", with_memory=True, uri=await self._hand_over(path, "rb"))

    async def _hand_over(self, path: Path, mode: str) -> str:
        """A file that was mounted in QEMU's jail would keep its space for as long as the machine runs."""
        with path.open(mode) as file:
            self._client.send_fd_scm(file.fileno())
            await self.execute("getfd", fdname="state")
        return "fd:state"

    async def give_up_transfer(self) -> None:
        await self.execute("migrate_cancel")
        while (await self.execute("query-migrate")).get("status", "none") not in _OVER:
            await asyncio.sleep(0.01)


@asynccontextmanager
async def control_of(watchdog: Watchdog) -> AsyncIterator[Control]:
    client = QMPClient()
    try:
        with short_address(watchdog.directory / CONTROL_SOCKET) as address:
            await client.connect(address)
        yield Control(client)
    except QMPError as error:
        raise HostError(f"QEMU failed: {error}") from error
    finally:
        with suppress(QMPError, EOFError, OSError):
            await client.disconnect()
