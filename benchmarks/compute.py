"""How fast code runs in a sandbox."""

import subprocess
from collections.abc import Iterator

from benchmarks.support.comparison import Comparison, interleave
from benchmarks.support.installation import running
from hypervisor.backends.gvisor.bundle import image_python
from sandglass import Sandbox

WORK = """
import time
began = time.perf_counter()
table = {}
for n in range(6_000_000):
    table[n % 1000] = str(n * n % 7919)
print(time.perf_counter() - began)
"""


def python() -> Iterator[Comparison]:
    """The host runs the image's own interpreter, so that only the isolation differs."""
    with running("gvisor") as live, Sandbox.create(client=live.client) as box:
        tree = live.installation.host.current_image().tree

        def on_host() -> float:
            return float(
                subprocess.check_output(
                    [*image_python(tree), "-B", "-c", WORK], env={"PYTHONHOME": f"{tree}/usr"}
                )
            )

        samples = interleave(lambda: float(box.exec(["python3", "-c", WORK]).stdout), on_host, rounds=9)
    yield Comparison("CPU-bound Python, gVisor", "The same on the host", 1.5, *samples)
