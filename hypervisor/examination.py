"""The part of `doctor` that needs root: it proves what it can by really booting a guest."""

from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

from hypervisor.backends.choice import load_backend
from hypervisor.backends.qemu.kvm import why_kvm_fails
from hypervisor.backends.trial import trial_boot
from hypervisor.errors import HostError
from hypervisor.layout import HostDirectory

TRIAL_SECONDS = 60


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "PROBLEM"]
    text: str


async def examine(directory: HostDirectory) -> AsyncIterator[Finding]:
    if "backend" not in directory.choices():
        yield Finding(
            "note", "This installation has not started yet. Run `up`, and then `doctor` can boot a guest."
        )
        return

    try:
        image = directory.current_image()
    except HostError as error:
        yield Finding("PROBLEM", f"{error} `sandglass-server build-image` makes a new one for new sandboxes.")
        return
    yield Finding("ok", f"The guest image is {image.id}")

    fault = await why_kvm_fails(image)
    yield (
        Finding("note", f"KVM is not usable, because {fault}")
        if fault
        else Finding("ok", "A guest boots with KVM")
    )

    backend = load_backend(directory)
    if failure := await trial_boot(backend, image, TRIAL_SECONDS):
        yield Finding("PROBLEM", f"A guest does not boot ({backend.isolation}). {failure}")
    else:
        yield Finding("ok", f"A guest boots ({backend.isolation})")
