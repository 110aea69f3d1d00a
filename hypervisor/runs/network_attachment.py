"""A run's network interface, recorded on disk so that a later daemon can adopt or remove it."""

import contextlib
import logging
from pathlib import Path
from typing import Any

from hypervisor.network.blocked_connections import BlockedConnections
from hypervisor.network.host_network import HostNetwork
from hypervisor.network.interface import NetworkInterface
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import NetworkPolicy
from hypervisor.storage.memory import SavedMemory
from hypervisor.system.records import read_record, write_record

logger = logging.getLogger(__name__)


class NetworkAttachment:
    def __init__(self, directory: Path, host_network: HostNetwork) -> None:
        self.directory = directory
        self.interface: NetworkInterface | None = None
        self._host_network = host_network

    @property
    def _path(self) -> Path:
        """A new daemon finds the interfaces of running sandboxes by this name."""
        return self.directory / "port.json"

    async def attach(self, policy: NetworkPolicy) -> NetworkInterface:
        spare = self._host_network.spare_interfaces
        self.interface = interface = spare.pop() if spare else self._host_network.claim(policy)
        self._save(interface)
        if not interface.is_prepared or interface.policy != policy:
            await self.enforce(policy)
        return interface

    def resume(self) -> bool:
        if record := read_record(self._path):
            self.interface = self._host_network.claim(
                NetworkPolicy.model_validate(record["policy"]), record["slot"]
            )
            self.interface.former_addresses = record.get("former_addresses", [])
        return record is not None

    async def take_after(self, memory: SavedMemory) -> None:
        assert self.interface
        await self.interface.take_after(memory.addresses, memory.resolved_names)
        self._save(self.interface)

    async def enforce(self, policy: NetworkPolicy) -> None:
        if interface := self.interface:
            await interface.enforce(policy)
            if self.interface:
                self._save(interface)

    def guest_settings(self) -> dict[str, Any]:
        assert self.interface
        return {"interface": self.interface.guest_settings, "files": self._host_network.guest_files}

    async def blocked_connections(self) -> BlockedConnections:
        # The interface's rules may not exist yet, or may have been removed already.
        with contextlib.suppress(HostError):
            return await self.interface.blocked_connections() if self.interface else BlockedConnections()
        return BlockedConnections()

    async def detach(self, sandbox_directory: Path | None = None) -> None:
        """Releases the interface, and saves its blocked connections in the sandbox's directory if one is given."""
        recent = (await self.blocked_connections()).entries() if sandbox_directory else []
        interface, self.interface = self.interface, None
        if interface is None:
            return

        try:
            await self._host_network.release(interface)
            self._path.unlink(missing_ok=True)
            if sandbox_directory and recent:
                kept = BlockedConnections.load(sandbox_directory)
                kept.extend(recent)
                kept.save(sandbox_directory)
        except (HostError, OSError) as error:
            logger.error("Could not clear away %s: %s", interface.name, error)

    def _save(self, interface: NetworkInterface) -> None:
        record = {"slot": interface.slot, "policy": interface.policy.model_dump()}
        write_record(self._path, record | {"former_addresses": interface.former_addresses}, durable=False)
