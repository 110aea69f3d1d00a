"""How soon a new sandbox gives its first output."""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.comparison import Comparison, interleave
from benchmarks.installation import Running, running
from hypervisor.backends.choice import load_backend
from hypervisor.backends.protocol import Machine, Shape
from hypervisor.runs.watchdog import Watchdog
from hypervisor.storage.disks import create_disk
from sandglass import Sandbox

SIZE, SHAPE = "2vcpu-8gb", Shape(vcpus=2, memory_mib=8192)


def microvm() -> Iterator[Comparison]:
    with running("qemu") as live:
        samples = interleave(
            lambda: create_to_first_output(live), lambda: asyncio.run(cold_boot(live)), rounds=7
        )
    yield Comparison(
        "Create to first output, microVM", "Cold boot of the same image and size", 0.15, *samples
    )


def create_to_first_output(live: Running) -> float:
    arrivals = []
    began = time.perf_counter()
    with Sandbox.create(size=SIZE, client=live.client) as box:
        box.exec(["echo", "hello"], on_stdout=lambda _: arrivals.append(time.perf_counter()))
    return arrivals[0] - began


async def cold_boot(live: Running) -> float:
    """Only until the agent answers: making the disk, mounting it and running a command are left out."""
    directory = live.installation.host
    backend, image = load_backend(directory), directory.current_image()
    with tempfile.TemporaryDirectory() as name:
        disk = create_disk(Path(name), size_gib=20, backend=backend.name, image_id=image.id)
        watchdog = Watchdog(Path(name))

        began = time.perf_counter()
        link = await backend.boot_cold(Machine(image, SHAPE, disk.path), watchdog, time.monotonic() + 120)
        seconds = time.perf_counter() - began

        link.close()
        await watchdog.dismiss("stopped")
    return seconds
