"""A run's network interface and egress proxy, recorded on disk so that a later daemon can adopt or remove them."""

import asyncio
import contextlib
import logging
from pathlib import Path
from typing import Any
from uuid import UUID

from hypervisor.egress.handle import EgressProxy
from hypervisor.egress.routes import ProxySettings
from hypervisor.network.blocked_connections import BlockedConnections
from hypervisor.network.host_network import HostNetwork
from hypervisor.network.interface import NetworkInterface
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import NetworkPolicy, Secrets
from hypervisor.storage.memory import SavedMemory
from hypervisor.system.records import read_record, write_record

logger = logging.getLogger(__name__)


class NetworkAttachment:
    def __init__(self, directory: Path, host_network: HostNetwork) -> None:
        self.directory = directory
        self.interface: NetworkInterface | None = None
        # None if the proxy has lost its secrets, which only the portal can give it again.
        self.secrets_version: int | None = 0
        self._host_network = host_network
        # A machine has a proxy only while it is a sandbox's, and runs.
        self._sandbox_id: UUID | None = None
        # None after an adoption, when the proxy alone has them.
        self._secrets: Secrets | None = Secrets()
        self._proxy: EgressProxy | None = None
        self._blocked_by_proxy = BlockedConnections()
        self._changing = asyncio.Lock()

    @property
    def _path(self) -> Path:
        """A new daemon finds the interfaces of running sandboxes by this name."""
        return self.directory / "port.json"

    @property
    def authority(self) -> str:
        return self._secrets.authority if self._secrets else ""

    @property
    def lacks_proxy(self) -> bool:
        if not (self.interface and self._sandbox_id):
            return False
        return not self._proxy.is_alive if self._proxy else self._needs_proxy(self.interface.policy)

    def assign(self, sandbox_id: UUID, secrets: Secrets) -> None:
        """Takes effect at the next `attach` or `enforce`."""
        self._sandbox_id, self._secrets, self.secrets_version = sandbox_id, secrets, secrets.version

    async def attach(self, policy: NetworkPolicy) -> NetworkInterface:
        spare = self._host_network.spare_interfaces
        self.interface = interface = spare.pop() if spare else self._host_network.claim(policy)
        self._save(interface)
        await self.enforce(policy)
        return interface

    def resume(self, sandbox_id: UUID | None) -> bool:
        """Adopts what an earlier daemon has made. There is no `sandbox_id` for a machine that does not run."""
        if record := read_record(self._path):
            self.interface = self._host_network.claim(
                NetworkPolicy.model_validate(record["policy"]), record["slot"]
            )
            self.interface.former_addresses = record.get("former_addresses", [])
            self.interface.secret_ports = record.get("secret_ports", [])
            self._sandbox_id, self._secrets, self.secrets_version = (
                sandbox_id,
                None,
                record.get("secrets_version"),
            )
            self._proxy = EgressProxy.find(self.directory)
            # Applying the rules again would close the addresses that the guest has looked up.
            self.interface.has_rules = record.get("is_proxied") == bool(self._host_network.outbound_proxy)
        return record is not None

    async def take_after(self, memory: SavedMemory) -> None:
        assert self.interface
        await self.interface.take_after(memory.addresses, memory.resolved_names)
        self._save(self.interface)

    async def enforce(self, policy: NetworkPolicy | None = None) -> None:
        """Brings the proxy and the firewall up to date. None keeps the policy."""
        async with self._changing:
            await self._enforce(policy)

    async def set_secrets(self, secrets: Secrets) -> None:
        async with self._changing:
            if self._sandbox_id and secrets.version >= (
                self._secrets.version if self._secrets else self.secrets_version or 0
            ):
                self._secrets, self.secrets_version = secrets, None
                await self._enforce(None)

    async def stop_proxy(self) -> None:
        """Forgets the secrets too. Call this as soon as the machine no longer runs."""
        async with self._changing:
            self._sandbox_id, self._secrets = None, None
            await self._end_proxy()

    def guest_settings(self) -> dict[str, Any]:
        assert self.interface
        return {"interface": self.interface.guest_settings, "files": self._host_network.guest_files}

    async def blocked_connections(self) -> BlockedConnections:
        found = BlockedConnections(self._blocked_by_proxy.entries())
        # The interface's rules and the proxy may not exist yet, or may have been removed already.
        with contextlib.suppress(HostError):
            found.extend((await self.interface.blocked_connections()).entries() if self.interface else [])
        with contextlib.suppress(HostError):
            found.extend(await self._proxy.blocked_connections(self.directory) if self._proxy else [])
        return found

    async def detach(self, sandbox_directory: Path | None = None) -> None:
        """Releases the interface, and saves its blocked connections in the sandbox's directory if one is given."""
        recent = (await self.blocked_connections()).entries() if sandbox_directory else []
        async with self._changing:
            interface, self.interface = self.interface, None
            await self._end_proxy()
            self._blocked_by_proxy = BlockedConnections()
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

    async def _enforce(self, policy: NetworkPolicy | None) -> None:
        if not (interface := self.interface):
            return
        policy = policy or interface.policy
        if self._sandbox_id and (self._proxy or self._needs_proxy(policy)):
            await self._configure_proxy(self._sandbox_id, interface, policy)

        ports = self._secrets.ports if self._secrets else interface.secret_ports
        if not interface.is_enforcing(policy, ports):
            await interface.enforce(policy, ports)
        if self._secrets:
            self.secrets_version = self._secrets.version
        self._save(interface)

    def _needs_proxy(self, policy: NetworkPolicy) -> bool:
        assert self.interface
        has_secrets = self._secrets.bound if self._secrets else self.interface.secret_ports
        return policy.mode != "none" and bool(
            policy.has_names or has_secrets or self._host_network.outbound_proxy
        )

    async def _configure_proxy(
        self, sandbox_id: UUID, interface: NetworkInterface, policy: NetworkPolicy
    ) -> None:
        """A proxy that is no longer needed stays, for the sake of its open connections."""
        network = self._host_network
        if not (self._proxy and self._proxy.is_alive):
            await self._end_proxy()
            self.secrets_version = None
            # A boot that is given up meanwhile must not leave a process that nobody knows of.
            starting = asyncio.ensure_future(
                EgressProxy.start(self.directory, network, interface, sandbox_id)
            )
            try:
                await asyncio.shield(starting)
            finally:
                self._proxy = await starting

        settings = ProxySettings(
            policy=policy,
            secrets=self._secrets,
            outbound_proxy=network.outbound_proxy,
            outbound_addresses=[str(opening.network[0]) for opening in network.router.outbound_proxy],
        )
        try:
            await self._proxy.configure(self.directory, settings)
        except HostError:
            # It must not go on with a policy or a secret that has been withdrawn.
            proxy, self._proxy = self._proxy, None
            await proxy.stop()
            raise

    async def _end_proxy(self) -> None:
        proxy, self._proxy = self._proxy, None
        if proxy:
            with contextlib.suppress(HostError):
                self._blocked_by_proxy.extend(await proxy.blocked_connections(self.directory))
            await proxy.stop()

    def _save(self, interface: NetworkInterface) -> None:
        record = {
            "slot": interface.slot,
            "policy": interface.policy.model_dump(),
            "former_addresses": interface.former_addresses,
            "secret_ports": interface.secret_ports,
            "secrets_version": self.secrets_version,
            "is_proxied": bool(self._host_network.outbound_proxy),
        }
        write_record(self._path, record, durable=False)
