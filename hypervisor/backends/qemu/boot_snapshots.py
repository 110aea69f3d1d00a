"""Boot snapshots: a booted machine of one runtime and size, saved to files so that each start can clone it."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from hypervisor.backends.base import Machine, MachineSize
from hypervisor.backends.qemu import initramfs
from hypervisor.backends.qemu.command_line import machine_options, ram_mib
from hypervisor.backends.qemu.process import Emulator, control_of
from hypervisor.backends.qemu.processor import processor_identity
from hypervisor.machines.link import LinkClosed
from hypervisor.machines.watchdog import Watchdog
from hypervisor.protocol.errors import HostError
from hypervisor.runtime.store import Runtime
from hypervisor.system.records import flush

KEPT_UNUSED_SECONDS = 7 * 86400

_PLACEHOLDER_BYTES = 1024 * 1024


class BootSnapshot:
    def __init__(self, emulator: Emulator, runtime: Runtime, size: MachineSize) -> None:
        self._emulator = emulator
        self._runtime = runtime
        self._size = size

        inputs = (
            initramfs.digest(),
            # A restored guest keeps using the processor features that it found at boot, and the host's kernel
            # decides which features a guest sees.
            processor_identity(),
            os.uname().release,
            os.uname().version,
            machine_options(emulator.accelerator, size),
        )
        digest = hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]
        self.directory = runtime.boot_snapshots / f"{size.vcpus}x{size.memory_mib}-{digest}"

    async def ensure(self, deadline: float) -> None:
        if not self.directory.exists():
            async with self._lock():
                if not self.directory.exists():
                    await self._build(deadline)
                    await asyncio.to_thread(self._remove_unused)
        os.utime(self.directory)

    def discard(self) -> None:
        """Deletes the boot snapshot. Running clones are unaffected, because they have its files open."""
        shutil.rmtree(self.directory, ignore_errors=True)

    @asynccontextmanager
    async def _lock(self) -> AsyncIterator[None]:
        """Takes a file lock, because installations on one machine share their boot snapshots."""
        self._runtime.boot_snapshots.mkdir(exist_ok=True)
        with self.directory.with_suffix(".lock").open("w") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(0.05)
            yield

    async def _build(self, deadline: float) -> None:
        temporary = self.directory.with_suffix(".draft")
        watchdog = Watchdog(temporary / "run")
        # A daemon that died during a build may have left the machine running.
        watchdog.find()
        await _remove_temporary(temporary, watchdog)

        try:
            _lay_out(temporary, self._size)
            await self._boot_and_freeze(temporary, watchdog, deadline)
            await asyncio.to_thread(_make_read_only, temporary)
            temporary.rename(self.directory)
        except LinkClosed:
            await watchdog.wait()
            raise HostError(f"The machine exited while booting. {watchdog.console_tail()}") from None
        finally:
            await _remove_temporary(temporary, watchdog)

    async def _boot_and_freeze(self, temporary: Path, watchdog: Watchdog, deadline: float) -> None:
        machine = Machine(self._runtime, self._size, temporary / "run/placeholder")
        link = await self._emulator.launch("snapshot", machine, watchdog, deadline, temporary)
        try:
            await link.greet()
            await link.call("ping")
            async with control_of(watchdog) as control:
                await control.execute("stop")
                await control.transfer_state("migrate")
        finally:
            link.close()

        await watchdog.destroy("stopped")

    def _remove_unused(self) -> None:
        for boot_snapshot in self._runtime.boot_snapshots.glob("*/"):
            if time.time() - boot_snapshot.stat().st_mtime > KEPT_UNUSED_SECONDS:
                shutil.rmtree(boot_snapshot, ignore_errors=True)


def _lay_out(temporary: Path, size: MachineSize) -> None:
    (temporary / "run").mkdir(parents=True)
    sizes = {"memory": ram_mib(size) * 2**20, "state": 0, "run/placeholder": _PLACEHOLDER_BYTES}
    for name, size_bytes in sizes.items():
        with (temporary / name).open("wb") as file:
            file.truncate(size_bytes)


def _make_read_only(temporary: Path) -> None:
    shutil.rmtree(temporary / "run")
    for path in (temporary / "memory", temporary / "state"):
        os.chown(path, 0, 0)
        path.chmod(0o444)
        flush(path)
    flush(temporary)


async def _remove_temporary(temporary: Path, watchdog: Watchdog) -> None:
    await watchdog.destroy("stopped")
    shutil.rmtree(temporary, ignore_errors=True)
