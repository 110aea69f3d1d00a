"""Boots a throwaway guest, to learn whether a backend works on this machine."""

import asyncio
import contextlib
import tempfile
import time
from pathlib import Path

from hypervisor.backends.base import Backend, Machine, MachineSize
from hypervisor.machines.watchdog import Watchdog
from hypervisor.protocol.errors import HostError
from hypervisor.runtime.store import Runtime
from hypervisor.storage.disks import create_disk


async def trial_boot(backend: Backend, runtime: Runtime, seconds: float) -> str | None:
    """Returns None if the guest's agent answered, or else a description of what went wrong."""
    with tempfile.TemporaryDirectory(prefix="sandglass-trial-") as name:
        disk = create_disk(Path(name), size_gib=1, backend=backend.name, image_id=runtime.id)
        watchdog = Watchdog(Path(name))
        try:
            async with asyncio.timeout(seconds):
                machine = Machine(runtime, MachineSize(vcpus=1, memory_mib=512), disk.path)
                (await backend.boot_cold(machine, watchdog, time.monotonic() + seconds)).close()
        except TimeoutError:
            return f"It did not answer within {seconds:.0f} seconds."
        except (HostError, OSError) as error:
            # The link closes a moment before the watchdog has saved the last of the console output.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(watchdog.wait(), 5)
            return watchdog.console_tail() or str(error)
        finally:
            await watchdog.destroy("stopped")
    return None
