"""A machine on which the operators' examples run as written, without changing the real one.

It has its own network, with loopback alone, so the default ports are free and nothing can be downloaded. It has its own
mounts too, in which whatever is written to /etc or /opt goes to a temporary folder.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from hypervisor.runtime.build import ensure_runtime
from hypervisor.runtime.recipe import Recipe
from hypervisor.runtime.store import RuntimeStore
from tests.docs.manual import ROOT
from tests.docs.reader import Reader, keeps_running
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.live import PROGRAMS
from tests.support.processes import processes_using
from tests.support.waiting import eventually

# A block that the tests cannot run begins with this, followed by the reason.
NOT_RUN = "# Not run by the tests: "

serves = keeps_running(until="Ctrl-C stops")

_SET_UP = """
# A copy of another installation's mount would keep its storage busy after it has stopped.
for mount in $(findmnt --raw --noheadings --output=TARGET | grep -E '/(pool|network)$'); do
    umount --lazy "$mount" || true
done
for top in etc opt; do
    mkdir "$top" "$top-work"
    mount -t overlay overlay -o "lowerdir=/$top,upperdir=$PWD/$top,workdir=$PWD/$top-work" "/$top"
done
ip link set lo up
echo ready
read -r || true
"""
_STAND_INS = {
    # The tests are root already, and the machine may have no sudo.
    "bin/sudo": 'exec "$@"',
    # These would reach beyond the namespaces.
    "bin/systemctl": 'echo "An example may not run systemctl." >&2; exit 1',
    "bin/apt-get": 'echo "An example may not run apt-get." >&2; exit 1',
    # scripts/test has run the real setup, and made the real environment.
    "home/scripts/setup": "true",
    "home/.venv/bin/python": f'exec "{PROGRAMS}/python" "$@"',
    "home/.venv/bin/sandglass-server": f'exec "{PROGRAMS}/sandglass-server" "$@"',
}


class ServerMachine:
    """Its home directory is also the checkout."""

    def __init__(self, folder, process_id):
        self.home, self.data = folder / "home", folder / "data"
        self._shell = ["nsenter", f"--target={process_id}", "--mount", "--net"]
        self._shell += ["env", f"--chdir={self.home}", "bash"]
        self._environment = PLAIN_ENVIRONMENT | {
            "PATH": os.pathsep.join([str(folder / "bin"), str(PROGRAMS), PLAIN_ENVIRONMENT["PATH"]]),
            "SANDGLASS_DATA": str(self.data),
            "SANDGLASS_WARM_SANDBOXES": "0",
            "SANDGLASS_METRICS_TOKEN": "for-prometheus",
            "XDG_CONFIG_HOME": str(self.home / ".config"),
            "no_proxy": "*",
        }

    def operator(self, page=None):
        operator = Operator(page, self.home, self._environment, self._shell)
        operator.data = self.data
        return operator


class Operator(Reader):
    def output_of(self, command):
        process = self.run(command)
        assert process.status == 0, f"{command}\nexited {process.status}:\n{process.output}"
        return process.output

    def as_owner(self, command):
        """Runs a command of the users' CLI, with the first owner's token."""
        return self.output_of(f"source {self.data}/owner.env; {command}")

    def check_instead(self, words, check):
        """Runs the shell command `check(example)` in place of each example that the page marks as not run."""

        def handler(reader, command):
            assert any(command in block.text for block in self._blocks_not_run()), f"Mark {command!r}."
            return reader.run(check(command))

        self.when(words, handler)

    def follow(self):
        for block in self._blocks_not_run():
            for command in block.text.splitlines()[1:]:
                assert any(words in command for words in self._handlers), f"Give {command!r} a check_instead."
        super().follow()

    def _blocks_not_run(self):
        return [block for block in self.page.blocks if block.text.startswith(NOT_RUN)]


@contextlib.contextmanager
def server_machine():
    # The machine could not download the image's packages.
    ensure_runtime(RuntimeStore(), Recipe())
    folder = Path(tempfile.mkdtemp(prefix="sandglass-manual-"))
    _lay_out(folder)

    argv = ["unshare", "--mount", "--propagation=private", "--net", "bash", "-euc", _SET_UP]
    try:
        with subprocess.Popen(argv, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as namespaces:
            assert namespaces.stdout.readline() == b"ready\n"
            yield ServerMachine(folder, namespaces.pid)
        logs = "".join(path.read_text() for path in folder.glob("data/logs/*.log"))
        assert "Traceback" not in logs, logs[logs.find("Traceback") - 300 :][:6000]
    finally:
        eventually(lambda: not processes_using(folder))
        shutil.rmtree(folder)


def _lay_out(folder):
    for name in ("scripts", "deploy"):
        shutil.copytree(ROOT / name, folder / "home" / name)

    for name, script in _STAND_INS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
