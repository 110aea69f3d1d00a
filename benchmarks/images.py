"""Measures creates from users' own images and snapshots, and a rebuild."""

import itertools
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.starts import time_create
from benchmarks.support.comparison import Comparison, interleave, timed
from benchmarks.support.installation import SIZE, RunningInstallation, running
from sandglass import Image, Sandbox
from tests.support.images import OciImage, debian_layer
from tests.support.registry import Registry
from tests.support.waiting import eventually

PYTHON = ("python3-pip", "libpq5", "ca-certificates", "git")
# The time between two builds, as for a quick edit.
EDIT_SECONDS = 5
DOCKERFILE = """
FROM {base}
RUN pip install --break-system-packages django requests
WORKDIR /app
COPY app.py .
RUN python3 -m compileall .
"""


def starts() -> Iterator[Comparison]:
    for backend, isolation in (("gvisor", "gVisor"), ("qemu", "microVM")):
        yield from _much_used(backend, isolation)
        yield _after_a_pull(backend, isolation)


def rebuild() -> Iterator[Comparison]:
    with _with_registry("gvisor") as (live, registry), tempfile.TemporaryDirectory() as folder:
        text = DOCKERFILE.format(base=registry.push("python:3", OciImage(debian_layer(*PYTHON))))
        numbers = itertools.count()

        def build(*, cache: bool) -> float:
            time.sleep(EDIT_SECONDS)
            Path(folder, "app.py").write_text(f"VERSION = {next(numbers)}")
            live.wait_until_quiet()
            options: dict[str, Any] = {"name": "app", "cache": cache, "size": SIZE, "client": live.client}
            return timed(lambda: Image.build(folder, dockerfile=text, **options))

        build(cache=False)
        samples = interleave(partial(build, cache=True), partial(build, cache=False), rounds=5)
    yield Comparison("Rebuild after a change to the last two steps", "The first build", 0.2, *samples)


@contextmanager
def _with_registry(backend: str, **settings: str) -> Iterator[tuple[RunningInstallation, Registry]]:
    with (
        Registry() as registry,
        running(backend, SANDGLASS_REGISTRIES_INTERNAL="127.0.0.1", **settings) as live,
    ):
        registry.add_to(live.client)
        yield live, registry


def _much_used(backend: str, isolation: str) -> Iterator[Comparison]:
    with _with_registry(backend, SANDGLASS_WARM_SANDBOXES="1") as (live, registry):
        image = Image.pull(registry.push("debian:13", OciImage(debian_layer())), client=live.client)
        with Sandbox.create(size=SIZE, image=image.name, client=live.client) as box:
            box.save_snapshot("saved")

        for kinds, (kind, name) in enumerate((("image", image.name), ("snapshot", "saved")), 1):
            origin: dict[str, Any] = {kind: name}
            for _ in range(2):
                Sandbox.create(size=SIZE, client=live.client, **origin).delete()
            ours = partial(_when_warm, live, kinds, **origin)
            samples = interleave(ours, partial(_when_warm, live, kinds), rounds=15)
            yield Comparison(
                f"Create from a much-used {kind}, {isolation}", "A warm default one", 1.5, *samples
            )


def _when_warm(live: RunningInstallation, kinds: int, **origin: Any) -> float:
    eventually(lambda: live.host.report().warm_on_demand >= kinds)
    return time_create(live, from_warm_pool=True, **origin)


def _after_a_pull(backend: str, isolation: str) -> Comparison:
    with _with_registry(backend, SANDGLASS_WARM_SANDBOXES="0") as (live, registry):
        numbers, default = itertools.count(), partial(time_create, live, from_warm_pool=False)

        def first_create() -> float:
            new = OciImage({"first": str(number := next(numbers))}, debian_layer())
            return default(image=Image.pull(registry.push(f"debian:{number}", new), client=live.client).name)

        samples = interleave(first_create, default, rounds=7)
    return Comparison(
        f"First create after a pull, {isolation}", "A default one with an empty pool", 1.5, *samples
    )
