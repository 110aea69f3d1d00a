"""Checks that KVM works by booting a guest. Being able to open /dev/kvm does not prove that it does."""

import os

from hypervisor.backends.qemu.backend import QemuBackend
from hypervisor.backends.trial import trial_boot
from hypervisor.runtime.store import Runtime
from hypervisor.system.processor import processor_facts

# A trial can time out on a busy host, so each further trial gets longer.
TRIAL_SECONDS = (20, 30, 40)


def has_hardware_virtualisation() -> bool:
    return bool({"vmx", "svm"} & set(processor_facts().get("flags", "").split()))


async def why_kvm_fails(runtime: Runtime) -> str | None:
    """Returns the reason why KVM is not usable, or None once a guest has booted with it."""
    if not has_hardware_virtualisation():
        return "the processor offers no hardware virtualisation (no vmx or svm flag)"
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "/dev/kvm is missing; load the kvm_intel or kvm_amd module"

    failure: str | None = None
    for seconds in TRIAL_SECONDS:
        if not (failure := await trial_boot(QemuBackend("kvm"), runtime, seconds)):
            return None
    assert failure
    return f"no guest booted with it in {len(TRIAL_SECONDS)} trials ({failure.splitlines()[-1].rstrip('.')})"
