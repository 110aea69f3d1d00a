"""How fast code runs in a sandbox."""

import subprocess
from collections.abc import Iterator

from benchmarks.support.comparison import Comparison, interleave
from benchmarks.support.installation import running
from hypervisor.backends.gvisor.bundle import runtime_python
from sandglass import Sandbox

WORK = """
import time
began = time.perf_counter()
table = {}
for n in range(6_000_000):
    table[n % 1000] = str(n * n % 7919)
print(time.perf_counter() - began)
"""
FILE_WORK = """
import pathlib, tempfile, time
began = time.perf_counter()
with tempfile.TemporaryDirectory() as folder:
    for n in range(3000):
        path = pathlib.Path(folder, str(n % 100), str(n))
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(4000))
    for path in pathlib.Path(folder).glob("*/*"):
        path.read_bytes()
print(time.perf_counter() - began)
"""


def python() -> Iterator[Comparison]:
    yield Comparison("CPU-bound Python, gVisor", "The same on the host", 1.5, *_inside_and_on_host(WORK))


def small_files() -> Iterator[Comparison]:
    samples = _inside_and_on_host(FILE_WORK)
    yield Comparison("Write, read and delete 3,000 files, gVisor", "The same on the host", None, *samples)


def _inside_and_on_host(work: str) -> tuple[list[float], list[float]]:
    """The host runs the image's own interpreter, so that only the isolation differs."""
    with running("gvisor") as live, Sandbox.create(client=live.client) as box:
        tree = live.installation.host.current_runtime().tree

        def on_host() -> float:
            return float(
                subprocess.check_output(
                    [*runtime_python(tree), "-B", "-c", work], env={"PYTHONHOME": f"{tree}/usr"}
                )
            )

        return interleave(lambda: float(box.exec(["python3", "-c", work]).stdout), on_host, rounds=9)
