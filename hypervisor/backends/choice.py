"""Chooses a host's backend, and says why."""

from hypervisor.backends.protocol import Backend
from hypervisor.backends.qemu.backend import QemuBackend
from hypervisor.backends.qemu.kvm import why_kvm_fails
from hypervisor.layout import HostDirectory

NAMES = ("auto", "qemu")


async def choose_backend(directory: HostDirectory, wanted: str) -> str:
    """Records the choice, and returns it in words."""
    fault = await why_kvm_fails(directory.current_image())
    directory.choose(backend="qemu", accelerator="tcg" if fault else "kvm")
    if fault:
        return f"emulated microVMs, for development only, because {fault}"
    return "microVMs with KVM"


def load_backend(directory: HostDirectory) -> Backend:
    return QemuBackend(
        "kvm" if directory.choices()["accelerator"] == "kvm" else "tcg", directory.current_image
    )
