"""The checks of `doctor` that need root. Where possible they boot a real guest."""

import re
from collections.abc import AsyncIterator
from datetime import UTC, date, datetime
from typing import Literal, NamedTuple

from hypervisor.backends.choice import load_backend
from hypervisor.backends.gvisor.backend import GvisorBackend
from hypervisor.backends.qemu.kvm import why_kvm_fails
from hypervisor.backends.trial import trial_boot
from hypervisor.machines.cgroups import why_disk_limits_are_partial
from hypervisor.network.other_firewalls import advice_on_firewalls
from hypervisor.network.router import RouterNamespace
from hypervisor.protocol.errors import HostError
from hypervisor.storage.directory import HostDirectory
from hypervisor.system.programs import run_program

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
        runtime = directory.current_runtime()
    except HostError as error:
        yield Finding("PROBLEM", f"{error} `sandglass-server build-image` makes a new one for new sandboxes.")
        return
    yield Finding("ok", f"The guest image is {runtime.id}")

    fault = await why_kvm_fails(runtime)
    yield (
        Finding("note", f"KVM is not usable, because {fault}")
        if fault
        else Finding("ok", "A guest boots with KVM")
    )

    backend = load_backend(directory)
    if failure := await trial_boot(backend, runtime, TRIAL_SECONDS):
        yield Finding("PROBLEM", f"A guest does not boot ({backend.isolation}). {failure}")
    else:
        yield Finding("ok", f"A guest boots ({backend.isolation})")

    if isinstance(backend, GvisorBackend):
        yield _age_of(await run_program(str(backend.runsc), "--version"))
        if gap := why_disk_limits_are_partial():
            yield Finding("note", gap)
    for advice in await advice_on_firewalls(RouterNamespace(directory.path, []).uplink):
        yield Finding("PROBLEM", advice)


def _age_of(version: str) -> Finding:
    if not (match := re.search(r"20\d{6}", version)):
        return Finding("note", f"The age of {version.splitlines()[0]} is unknown")

    released = date.fromisoformat(match[0])
    months = (datetime.now(UTC).date() - released).days // 30
    text = f"runsc is from {released:%B %Y}, {months} months ago"
    return (
        Finding("ok", text)
        if months < 6
        else Finding("note", f"{text}. `build-image` may find a newer one, or SANDGLASS_RUNSC can name one")
    )
