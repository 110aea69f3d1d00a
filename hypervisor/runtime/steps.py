"""Runs the long steps of a build, with a progress display and a log."""

import re
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from hypervisor.protocol.errors import HostError
from hypervisor.runtime.apt_sources import without_credentials
from hypervisor.system.programs import CONTAINED

_ADVICE = {
    r"No space left on device": (
        "The disk is full. Free some space, or point SANDGLASS_IMAGES at a larger disk."
    ),
    r"Unable to locate package|no installation candidate": "Check the package's name against Debian 13's.",
    r"NO_PUBKEY|is not signed": "Upgrade debian-archive-keyring: this one predates Debian 13.",
    r"Failed to fetch|Temporary failure": "Check the network, or name a mirror in SANDGLASS_DEBIAN_MIRROR.",
}


class Steps:
    def __init__(self, total: int, log: Path) -> None:
        self._total = total
        self._begun = 0
        self._log = log
        self._console = Console(stderr=True, highlight=False)
        self._progress = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            TimeElapsedColumn(),
            TextColumn(
                "{task.fields[line]}", "dim", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=self._console,
            transient=True,
            expand=True,
            disable=not self._console.is_terminal,
        )
        self._task = self._progress.add_task("", line="")
        log.write_text("")

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        self._begun += 1
        title = f"[{self._begun}/{self._total}] {title}"
        began = time.monotonic()
        self._progress.reset(self._task, description=title, line="")

        if self._console.is_terminal:
            with self._progress:
                yield
        else:
            self._console.print(f"  {title}…", markup=False)
            yield
        self._console.print(f"  {title}: {time.monotonic() - began:.0f} s", markup=False)

    def run(self, *argv: str | Path) -> str:
        """Runs a program, and returns the last lines that it printed."""
        recent: deque[str] = deque(maxlen=40)
        with (
            self._log.open("a") as log,
            subprocess.Popen(
                [*CONTAINED, *argv],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            ) as process,
        ):
            assert process.stdout
            try:
                for line in map(without_credentials, process.stdout):
                    log.write(line)
                    recent.append(line)
                    self._progress.update(self._task, line=line.strip())
            except BaseException:
                process.kill()
                raise

        output = "".join(recent)
        if process.returncode:
            raise HostError(self._explain(str(argv[0]), output))
        return output

    def _explain(self, program: str, output: str) -> str:
        advice = next((text for sign, text in _ADVICE.items() if re.search(sign, output)), "")
        tail = "\n".join(f"    {line}" for line in output.splitlines()[-12:])
        return (
            f"The image build failed in {Path(program).name}:\n{tail}\n{advice}\nThe whole log is "
            f"{self._log}."
        )
