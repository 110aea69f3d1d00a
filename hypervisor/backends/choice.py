"""Chooses a host's backend, and says why. An installation keeps its first choice, since disks belong to one."""

from hypervisor.backends.gvisor.backend import GvisorBackend
from hypervisor.backends.protocol import Backend
from hypervisor.backends.qemu.backend import QemuBackend
from hypervisor.backends.qemu.kvm import why_kvm_fails
from hypervisor.backends.trial import trial_boot
from hypervisor.directory import HostDirectory
from hypervisor.errors import HostError
from hypervisor.settings import Options

NAMES = ("auto", "qemu", "gvisor")
TRIAL_SECONDS = 60


async def choose_backend(directory: HostDirectory, wanted: str) -> str:
    """Records the choice, and returns it in words."""
    earlier = directory.choices().get("backend")
    if earlier and wanted not in ("auto", earlier) and directory.pool.holds_disks():
        raise HostError(
            f"This installation's disks belong to the {earlier} backend. "
            f"To use {wanted}, delete its sandboxes, drives and snapshots first, or choose another --data."
        )

    name = earlier if earlier and wanted == "auto" else wanted
    fault = None if name == "gvisor" else await why_kvm_fails(directory.current_image())
    if name == "qemu" or (name == "auto" and not fault):
        directory.choose(backend="qemu", accelerator="tcg" if fault else "kvm")
        return f"emulated microVMs, for development only, because {fault}" if fault else "microVMs with KVM"

    directory.choose(backend="gvisor", own_uids=await _can_map_users(directory))
    if fault:
        return f"gVisor, because KVM is not usable: {fault}"
    return "gVisor, as asked" if wanted == "gvisor" else "gVisor, as this installation first chose"


def load_backend(directory: HostDirectory) -> Backend:
    choices = directory.choices()
    if choices["backend"] == "gvisor":
        return _gvisor(directory, own_uids=choices["own_uids"])
    return QemuBackend(choices["accelerator"], directory.current_image)


def _gvisor(directory: HostDirectory, *, own_uids: bool) -> GvisorBackend:
    return GvisorBackend(directory.current_image, runsc=Options.from_environment().runsc, own_uids=own_uids)


async def _can_map_users(directory: HostDirectory) -> bool:
    for own_uids in (True, False):
        failure = await trial_boot(
            _gvisor(directory, own_uids=own_uids), directory.current_image(), TRIAL_SECONDS
        )
        if failure is None:
            return own_uids
    raise HostError(f"gVisor does not start on this machine. {failure}\n`--backend qemu` may work instead.")
