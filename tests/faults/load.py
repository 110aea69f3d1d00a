"""Users who create, write, stop, start and delete, and remember what they were promised."""

import contextlib
import random
import threading
from collections import Counter

from sandglass import Sandbox, SandglassError, errors


def create_on(machine, **options):
    ((isolation, region),) = machine.place
    return Sandbox.create(
        client=machine.live.client, size="1vcpu-2gb", isolation=isolation, region=region, **options
    )


class User(threading.Thread):
    def __init__(self, name, machine, seed):
        super().__init__(name=name, daemon=True)
        self.machine, self.chance, self.ending = machine, random.Random(seed), threading.Event()
        self.box, self.broken_promises, self.outcomes = None, [], Counter()
        # What `sync` has returned for, in the present sandbox.
        self.files = {}

    def run(self):
        while not self.ending.wait(self.chance.uniform(0.3, 1)):
            (step,) = self.chance.choices(["write", "check", "stop", "delete"], [10, 3, 2, 1])
            if not self.box:
                step = "create"
            elif self.box.state != "running" and step != "delete":
                step = "start"
            try:
                getattr(self, f"do_{step}")()
                self.outcomes[step] += 1
            except SandglassError as error:
                self.outcomes[error.code] += 1
                if isinstance(error, errors.InternalError):
                    self.broken_promises.append(f"{step} met an internal error")
                with contextlib.suppress(SandglassError):
                    self._catch_up()
            except Exception as error:
                self.broken_promises.append(f"{step} raised {error!r}")

    def check_for_the_last_time(self):
        self._catch_up()
        if self.box and self.files:
            self.box.start()
            assert self.do_check()

    def _catch_up(self):
        """A request that failed may have taken effect."""
        try:
            self.box = Sandbox.get(self.name, client=self.machine.live.client)
        except errors.NotFound:
            if self.files:
                self.broken_promises.append(f"{self.box.id} vanished")
            self.box, self.files = None, {}

    def do_create(self):
        self.box = create_on(self.machine, name=self.name)

    def do_write(self):
        name, text = (self.chance.randbytes(8).hex() for _ in range(2))
        if self.box.exec(f"echo {text} > {name} && sync {name} .", timeout=60).exit_code == 0:
            self.files[name] = text

    def do_check(self):
        result = self.box.exec("grep -rs . ; true", timeout=60)
        found = dict(line.partition(":")[::2] for line in result.stdout.splitlines())
        if result.exit_code == 0 and (lost := self.files.items() - found.items()):
            self.broken_promises.append(f"{self.box.id} lost {sorted(lost)}")
        return result.exit_code == 0

    def do_stop(self):
        self.box.stop()

    def do_start(self):
        self.box.start()

    def do_delete(self):
        self.files = {}
        self.box.delete()
        self.box = None
