"""An installation never falls back to emulation unless the operator asks for that."""

import asyncio
import os

import pytest

from hypervisor.backends import choice
from hypervisor.backends.qemu import kvm
from hypervisor.protocol.errors import HostError
from hypervisor.storage.directory import HostDirectory


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.setattr(HostDirectory, "current_runtime", lambda self: None)
    return HostDirectory(tmp_path)


@pytest.fixture
def machine(monkeypatch):
    """Sets the processor's flags, and how each trial boot will go."""

    def set_up(flags, *failures):
        outcomes = iter(failures)

        async def trial_boot(backend, image, seconds):
            return next(outcomes)

        monkeypatch.setattr(kvm, "processor_facts", lambda: {"flags": flags})
        monkeypatch.setattr(kvm, "trial_boot", trial_boot)
        monkeypatch.setattr(os, "access", lambda path, mode: True)

    return set_up


def isolation(directory, wanted):
    asyncio.run(choice.choose_backend(directory, wanted))
    return choice.load_backend(directory).isolation


def test_one_failed_trial_is_tried_again(directory, machine):
    machine("vmx", "It did not answer.", None)

    assert isolation(directory, "auto") == "microvm"


@pytest.mark.parametrize("wanted", ["auto", "qemu"])
@pytest.mark.parametrize(("flags", "cause"), [("svm", "Permission denied"), ("sse", "no vmx or svm flag")])
def test_an_installation_that_loses_kvm_refuses_to_start(directory, machine, wanted, flags, cause):
    directory.choose(backend="qemu", accelerator="kvm")
    machine(flags, *["Permission denied"] * 3)

    with pytest.raises(HostError, match=f"{cause}.*--backend emulated"):
        isolation(directory, wanted)

    assert directory.choices()["accelerator"] == "kvm"


def test_microvms_are_emulated_unasked_only_where_the_processor_has_no_kvm(directory, machine):
    machine("vmx", *["It did not answer."] * 3)
    with pytest.raises(HostError, match="KVM is not usable"):
        isolation(directory, "qemu")

    machine("sse")
    assert [isolation(directory, wanted) for wanted in ("qemu", "auto")] == ["emulated-microvm"] * 2


def test_emulation_that_was_asked_for_lasts_until_kvm_is(directory, machine):
    directory.choose(backend="qemu", accelerator="kvm")
    machine("vmx", None)

    chosen = [isolation(directory, wanted) for wanted in ("emulated", "auto", "qemu")]

    assert chosen == ["emulated-microvm", "emulated-microvm", "microvm"]
