"""A run's port on the hub, recorded so that a later daemon can take it back or clear it away."""

import contextlib
import logging
from pathlib import Path
from typing import Any

from hypervisor.network.blocked_connections import Refusals
from hypervisor.network.host_network import HostNetwork
from hypervisor.network.interface import Port
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import NetworkPolicy
from hypervisor.system.records import read_record, write_record

logger = logging.getLogger(__name__)


class Attachment:
    def __init__(self, directory: Path, host_network: HostNetwork) -> None:
        self.directory = directory
        self.port: Port | None = None
        self._host_network = host_network

    @property
    def _path(self) -> Path:
        return self.directory / "port.json"

    async def attach(self, policy: NetworkPolicy) -> Port:
        spare = self._host_network.spare_ports
        self.port = port = spare.pop() if spare else self._host_network.claim(policy)
        self._save(port)
        if not port.is_laid or port.policy != policy:
            await self.enforce(policy)
        return port

    def resume(self) -> bool:
        if record := read_record(self._path):
            self.port = self._host_network.claim(
                NetworkPolicy.model_validate(record["policy"]), record["slot"]
            )
        return record is not None

    async def enforce(self, policy: NetworkPolicy) -> None:
        if port := self.port:
            await port.enforce(policy)
            if self.port:
                self._save(port)

    def guest_settings(self) -> dict[str, Any]:
        assert self.port
        return {"interface": self.port.guest_settings, "files": self._host_network.guest_files}

    async def refusals(self) -> Refusals:
        # Its rules may not be there yet, or any more.
        with contextlib.suppress(HostError):
            return await self.port.refusals() if self.port else Refusals()
        return Refusals()

    async def detach(self, sandbox_directory: Path | None = None) -> None:
        """What the port refused is kept in the sandbox's directory."""
        recent = (await self.refusals()).entries() if sandbox_directory else []
        port, self.port = self.port, None
        if port is None:
            return

        try:
            await self._host_network.release(port)
            self._path.unlink(missing_ok=True)
            if sandbox_directory and recent:
                kept = Refusals.load(sandbox_directory)
                kept.extend(recent)
                kept.save(sandbox_directory)
        except (HostError, OSError) as error:
            logger.error("Could not clear away %s: %s", port.name, error)

    def _save(self, port: Port) -> None:
        write_record(self._path, {"slot": port.slot, "policy": port.policy.model_dump()}, durable=False)
