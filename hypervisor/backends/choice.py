"""Chooses a host's backend. An installation keeps its first choice, because each disk belongs to one backend."""

import asyncio
import contextlib
import os
import tempfile
from pathlib import Path

from hypervisor.backends.base import Backend
from hypervisor.backends.gvisor.backend import GvisorBackend
from hypervisor.backends.qemu.backend import QemuBackend
from hypervisor.backends.qemu.kvm import has_hardware_virtualisation, why_kvm_fails
from hypervisor.backends.trial import trial_boot
from hypervisor.protocol.errors import HostError
from hypervisor.runtime.apt_sources import is_behind_mirror
from hypervisor.runtime.gvisor_release import GVISORS_OWN, Repository, download_release
from hypervisor.runtime.store import Runtime
from hypervisor.settings import Options
from hypervisor.storage.directory import HostDirectory

NAMES = ("auto", "qemu", "gvisor", "emulated")
TRIAL_SECONDS = 60
DEBIANS = "Debian's, which is from July 2024"


async def choose_backend(directory: HostDirectory, wanted: str) -> str:
    """Records the choice, and returns a description of it with the reason."""
    choices = directory.choices()
    earlier = choices.get("backend")
    name = {"auto": earlier, "emulated": "qemu"}.get(wanted, wanted)
    if earlier and name != earlier and directory.pool.holds_disks():
        raise HostError(
            f"This installation's disks belong to the {earlier} backend. "
            f"To use {wanted}, delete its sandboxes, drives and snapshots first, or choose another --data."
        )

    if wanted == "emulated" or (wanted == "auto" and name == "qemu" and choices.get("emulation_asked")):
        directory.choose(backend="qemu", accelerator="tcg", emulation_asked=True)
        return "emulated microVMs, for development only, as asked"

    fault = None if name == "gvisor" else await why_kvm_fails(directory.current_runtime())
    if name == "qemu" or (name is None and not fault):
        return _choose_microvms(directory, fault)

    if failure := await trial_boot(_gvisor(directory), directory.current_runtime(), TRIAL_SECONDS):
        raise HostError(f"gVisor does not start on this machine. {failure}")
    directory.choose(backend="gvisor")
    if fault:
        return f"gVisor, because KVM is not usable: {fault}"
    return "gVisor, as asked" if wanted == "gvisor" else "gVisor, as this installation first chose"


async def choose_runsc(directory: HostDirectory, repository: Repository = GVISORS_OWN) -> str:
    """Gives the current runtime gVisor's current release if it can, and says which runsc is used."""
    runtime, chosen = directory.current_runtime(), Options.from_environment().runsc
    if chosen:
        return f"{DEBIANS if chosen == 'debian' else chosen}, as SANDGLASS_RUNSC asks"
    if not runtime.gvisor_release.exists():
        if is_behind_mirror():
            return f"{DEBIANS}, because this machine takes its packages from a mirror"
        try:
            await _adopt_release(runtime, repository)
        except HostError as error:
            return f"{DEBIANS}, and not gVisor's current release, because {error}"
    return "gVisor's own release"


async def _adopt_release(runtime: Runtime, repository: Repository) -> None:
    """A release that does not boot is not downloaded again until the runtime is rebuilt."""
    if (refusal := runtime.gvisor_release.with_suffix(".refused")).exists():
        raise HostError(refusal.read_text())
    with tempfile.TemporaryDirectory(dir=runtime.directory) as name:
        await asyncio.to_thread(download_release, repository, draft := Path(name, "package"))
        backend = GvisorBackend(lambda: runtime, runsc=draft / "usr/bin/runsc", disk_mib_per_vcpu=0)
        if failure := await trial_boot(backend, runtime, TRIAL_SECONDS):
            refusal.write_text(f"no guest boots with that ({' '.join(failure.split())[-300:]})")
            raise HostError(refusal.read_text())
        os.sync()
        # Another installation may have been quicker.
        with contextlib.suppress(OSError):
            draft.rename(runtime.gvisor_release)


def load_backend(directory: HostDirectory) -> Backend:
    choices = directory.choices()
    if choices["backend"] == "gvisor":
        return _gvisor(directory)
    share = Options.from_environment().disk_mib_per_vcpu
    return QemuBackend(choices["accelerator"], disk_mib_per_vcpu=share)


def _choose_microvms(directory: HostDirectory, fault: str | None) -> str:
    """Chooses QEMU. It falls back to emulation only on a machine that has never had KVM and cannot have it."""
    if fault and (directory.choices().get("accelerator") == "kvm" or has_hardware_virtualisation()):
        raise HostError(
            f"KVM is not usable, because {fault}. Fix that and start again. "
            "`--backend emulated` runs microVMs without it, but is no security boundary."
        )
    directory.choose(backend="qemu", accelerator="tcg" if fault else "kvm", emulation_asked=False)
    return f"emulated microVMs, for development only, because {fault}" if fault else "microVMs with KVM"


def _gvisor(directory: HostDirectory) -> GvisorBackend:
    options = Options.from_environment()
    return GvisorBackend(
        directory.current_runtime, runsc=options.runsc, disk_mib_per_vcpu=options.disk_mib_per_vcpu
    )
