"""Decides whether KVM really works here. A device that opens proves nothing."""

import asyncio
import os
import re
import tempfile
import time
from pathlib import Path

from hypervisor.backends.protocol import Machine, Shape
from hypervisor.backends.qemu.backend import QemuBackend
from hypervisor.errors import HostError
from hypervisor.image.store import Image
from hypervisor.runs.watchdog import Watchdog

TRIAL_SECONDS = 20


async def why_kvm_fails(image: Image) -> str | None:
    """None once a guest has booted with it."""
    if not re.search(r"^flags.*\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
        return "the processor offers no hardware virtualisation (no vmx or svm flag)"
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "/dev/kvm is missing; load the kvm_intel or kvm_amd module"
    if not await trial_boot(QemuBackend("kvm", lambda: image), image):
        return f"a guest did not boot with it within {TRIAL_SECONDS} seconds"
    return None


async def trial_boot(backend: QemuBackend, image: Image, seconds: float = TRIAL_SECONDS) -> bool:
    with tempfile.TemporaryDirectory(prefix="sandglass-trial-") as name:
        disk = Path(name, "disk")
        disk.write_bytes(bytes(4096))
        watchdog = Watchdog(Path(name))
        try:
            async with asyncio.timeout(seconds):
                machine = Machine(image, Shape(vcpus=1, memory_mib=512), disk)
                link = await backend.boot_cold(machine, watchdog, time.monotonic() + seconds)
        except (HostError, OSError):
            return False
        finally:
            watchdog.kill("stopped")
            await watchdog.wait()

    link.close()
    return True
