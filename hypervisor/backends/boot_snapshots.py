"""Boot snapshots: a booted machine that belongs to nobody yet, saved to files so that each start can clone it."""

import asyncio
import fcntl
import hashlib
import logging
import os
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from hypervisor.backends.base import Booted, Machine, MachineSize
from hypervisor.machines.link import Link, LinkClosed
from hypervisor.machines.watchdog import Watchdog
from hypervisor.protocol.errors import HostError
from hypervisor.runtime.store import Runtime
from hypervisor.system.processor import processor_identity
from hypervisor.system.records import flush

logger = logging.getLogger(__name__)

KEPT_UNUSED_SECONDS = 7 * 86400
BUILD_SECONDS = 120


class BootSnapshot:
    def __init__(self, runtime: Runtime, size: MachineSize, made_of: object) -> None:
        """A machine can be cloned only from a boot snapshot that is `made_of` the same parts."""
        self._runtime = runtime
        self._size = size

        # A restored guest keeps using the processor features that it found at boot, and the host's kernel
        # decides which features a guest sees.
        inputs = (made_of, processor_identity(), os.uname().release, os.uname().version)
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

    async def boot_and_save(self, folder: Path, watchdog: Watchdog, deadline: float) -> None:
        """Boots a machine under the watchdog, and saves it as files in the folder."""
        raise NotImplementedError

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
            watchdog.directory.mkdir(parents=True)
            await self.boot_and_save(temporary, watchdog, deadline)
            await watchdog.destroy("stopped")
            shutil.rmtree(watchdog.directory)
            await asyncio.to_thread(_make_read_only, temporary)
            temporary.rename(self.directory)
        except LinkClosed:
            await watchdog.wait()
            raise HostError(f"The machine exited while booting. {watchdog.console_tail()}") from None
        finally:
            await _remove_temporary(temporary, watchdog)

    def _remove_unused(self) -> None:
        for boot_snapshot in self._runtime.boot_snapshots.glob("*/"):
            if time.time() - boot_snapshot.stat().st_mtime > KEPT_UNUSED_SECONDS:
                shutil.rmtree(boot_snapshot, ignore_errors=True)


async def clone_or_boot(
    boot_snapshot: BootSnapshot,
    machine: Machine,
    watchdog: Watchdog,
    deadline: float,
    *,
    clone: Callable[[], Awaitable[Link]],
    boot_cold: Callable[[], Awaitable[Link]],
) -> Booted:
    try:
        # Half of the time is reserved for the cold boot.
        async with asyncio.timeout((deadline - time.monotonic()) / 2):
            await boot_snapshot.ensure(deadline)
            return Booted(await clone(), from_boot_snapshot=True)
    except (HostError, OSError) as error:
        # A background boot has the lowest priority, so its slowness does not show that the snapshot is bad.
        if machine.in_background and isinstance(error, TimeoutError):
            raise
        await watchdog.destroy("failed")
        cause = watchdog.console_tail() or repr(error)
        logger.warning("Cold boot, as %s did not restore: %s", boot_snapshot.directory, cause)

    link = await boot_cold()
    # The cold boot worked, so the boot snapshot was at fault. The next start builds a new one.
    boot_snapshot.discard()
    return Booted(link, from_boot_snapshot=False)


def _make_read_only(temporary: Path) -> None:
    for path in temporary.iterdir():
        os.chown(path, 0, 0)
        path.chmod(0o444)
        flush(path)
    flush(temporary)


async def _remove_temporary(temporary: Path, watchdog: Watchdog) -> None:
    await watchdog.destroy("stopped")
    shutil.rmtree(temporary, ignore_errors=True)
