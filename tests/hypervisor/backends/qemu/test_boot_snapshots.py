"""A microVM's processor, and the boot snapshots that depend on it."""

import os
import subprocess
from types import SimpleNamespace

import pytest

from hypervisor.backends.base import MachineSize
from hypervisor.backends.qemu.boot_snapshots import QemuBootSnapshot
from hypervisor.backends.qemu.command_line import machine_options
from hypervisor.backends.qemu.process import Emulator
from hypervisor.runtime.build import ensure_runtime
from hypervisor.runtime.recipe import Recipe
from hypervisor.runtime.store import RuntimeStore
from hypervisor.system import processor


@pytest.fixture
def runtime():
    return ensure_runtime(RuntimeStore(), Recipe())


def test_a_guest_gets_no_nested_virtualisation_and_no_performance_counters(runtime):
    options = machine_options("kvm", MachineSize(1, 512))
    model, *features = options[options.index("-cpu") + 1].split(",")
    assert (model, set(features)) == ("host", {"vmx=off", "svm=off", "pmu=off"})

    # Only KVM has the model `host`. It is derived from `max`, so this shows that QEMU knows the names.
    qemu = ["chroot", runtime.programs, "qemu-system-x86_64", "-machine", "microvm", "-nodefaults", "-S"]
    arguments = ["-display", "none", "-monitor", "stdio", "-cpu", ",".join(["max", *features])]
    subprocess.run([*qemu, *arguments], input=b"quit\n", stdout=subprocess.DEVNULL, check=True)


def test_a_boot_snapshot_is_not_used_after_a_change_of_processor_or_kernel(runtime, monkeypatch):
    def snapshot():
        return QemuBootSnapshot(Emulator("kvm"), runtime, MachineSize(1, 512)).directory

    first, facts = snapshot(), processor.processor_facts()
    monkeypatch.setattr(processor, "processor_facts", lambda: facts | {"cpu MHz": "1"})
    assert snapshot() == first

    monkeypatch.setattr(processor, "processor_facts", lambda: facts | {"flags": "fpu"})
    second = snapshot()
    monkeypatch.setattr(os, "uname", lambda: SimpleNamespace(release="9.9.9", version="#1"))

    assert len({first, second, snapshot()}) == 3
