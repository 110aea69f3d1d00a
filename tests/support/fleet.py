"""A portal with no host of its own, and hosts that join it from network namespaces with no route out."""

import contextlib
import os
import shlex
import signal
import subprocess
import sysconfig
import venv

from benchmarks.support.processes import command_line, descendants_of
from portal.installation import Installation
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.live import Live
from tests.support.processes import processes_using
from tests.support.waiting import eventually
from tests.support.world import Namespace

# From the range that is set aside for tests of networks.
NETWORK = f"198.18.{os.getpid() % 250}"
PORTAL = f"{NETWORK}.1"


class Machine:
    def __init__(self, number, backend, days_ahead=0, **settings):
        self.days_ahead = days_ahead
        self.name, self.backend, self.settings = f"host-{number}", backend, settings
        self.namespace, self.process = Namespace(), None
        near, self.address = (f"{NETWORK}.{4 * number + end}" for end in (1, 2))
        self.namespace.link_to_this_machine(f"sgt{os.getpid()}n{number}", near, self.address)
        self.namespace.configure(f"route add {PORTAL} via {near}")

    def join(self, live):
        """Joins with the command that the operator is given."""
        self.live, self.installation = live, Installation(live.folder / self.name)
        _, *self.invitation = shlex.split(live.manage("add-host", self.name).splitlines()[-1])
        self.log = live.folder / f"{self.name}.log"
        with self.log.open("w") as log:
            environment = PLAIN_ENVIRONMENT | {"SANDGLASS_DNS": self.address} | self.settings
            self.process = subprocess.Popen(
                self.argv(*self.invitation), stdout=log, stderr=log, env=environment
            )

    def argv(self, *options):
        own = [f"--data={self.installation.path}", f"--backend={self.backend}", "--no-mirrors"]
        return [*self.namespace.enter, *self._server(), "host", *own, *options]

    def _server(self):
        """A host with a wrong clock needs its own Python environment, since the daemon inherits no variables."""
        if not self.days_ahead:
            return [self.live.programs / "sandglass-server"]

        venv.create(folder := self.live.folder / f"{self.name}-python", symlinks=True)
        (packages,) = folder.glob("lib/*/site-packages")
        (packages / "clock.pth").write_text(
            f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n"
            f"import time, time_machine as t; t.travel(time.time() + {self.days_ahead} * 86400).start()\n"
        )
        return [folder / "bin/python", "-m", "portal"]

    def wait(self):
        eventually(lambda: "Ctrl-C" in self.log.read_text() or self.process.poll() is not None, seconds=900)
        assert self.process.poll() is None, self.log.read_text()

    def daemon(self):
        return next((pid for pid in descendants_of(self.process.pid) if " serve " in command_line(pid)), None)

    @contextlib.contextmanager
    def cut_off(self):
        """Drops the host's packets silently."""
        rules = "type filter hook {} priority -300; {} eth0 drop;"
        chains = f"chain a {{ {rules.format('input', 'iifname')} }}; chain b {{ {rules.format('output', 'oifname')} }};"
        self.namespace.run("nft", "-f", "-", script=f"table inet partition {{ {chains} }}")
        try:
            yield
        finally:
            self.namespace.run("nft", "delete", "table", "inet", "partition")

    def remove(self):
        if self.process:
            self.process.send_signal(signal.SIGTERM)
            self.process.wait(120)
            eventually(lambda: not processes_using(self.installation.path))
        left = self.namespace.run("nft", "list", "tables")
        self.namespace.process.communicate()
        assert left == ""


@contextlib.contextmanager
def fleet(*hosts, **options):
    """Each item of `hosts` is a backend and its settings."""
    with contextlib.ExitStack() as stack:
        live = Live(None, options=["--no-host", f"--bind={PORTAL}"], SANDGLASS_CPU_OVERCOMMIT="16", **options)
        machines = [Machine(number, backend, **settings) for number, (backend, settings) in enumerate(hosts)]
        stack.callback(lambda: live.process and live.__exit__())
        for machine in machines:
            stack.callback(machine.remove)

        live.start()
        for machine in machines:
            machine.join(live)
        for machine in machines:
            machine.wait()
        eventually(lambda: live.query("SELECT count(seen_at) FROM sandboxes_host") == [(len(hosts),)])
        for machine in machines:
            machine.place = live.query(
                f"SELECT isolation, region FROM sandboxes_host WHERE name = '{machine.name}'"
            )
        yield live, machines
