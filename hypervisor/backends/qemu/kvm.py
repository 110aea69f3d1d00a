"""Decides whether KVM really works here. A device that opens proves nothing."""

import os
import re
from pathlib import Path

from hypervisor.backends.qemu.backend import QemuBackend
from hypervisor.backends.trial import trial_boot
from hypervisor.image.store import Image

TRIAL_SECONDS = 20


async def why_kvm_fails(image: Image) -> str | None:
    """None once a guest has booted with it."""
    if not re.search(r"^flags.*\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
        return "the processor offers no hardware virtualisation (no vmx or svm flag)"
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "/dev/kvm is missing; load the kvm_intel or kvm_amd module"
    if await trial_boot(QemuBackend("kvm", lambda: image), image, TRIAL_SECONDS):
        return f"a guest did not boot with it within {TRIAL_SECONDS} seconds"
    return None
