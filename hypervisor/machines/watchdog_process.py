"""The watchdog: the parent process of one VM. It stops the VM when the lease ends, even if the daemon has died.

Every way of stopping a VM passes through here. Each watchdog is a fork of the spawner, and its working directory is
the run's. It reads these lines from a FIFO: `lease DEADLINE` and `lease-at-least DEADLINE` (on the monotonic clock),
`halt CAUSE` and `kill CAUSE`.
"""

import os
import select
import sys
import time

from hypervisor.agent.layout import ORDER_SIGNALS
from hypervisor.machines.containment import fork_machine
from hypervisor.machines.memory_loan import MemoryLoan

HEARTBEAT_SECONDS = 2
LOAN_CHECK_SECONDS = 0.05
CONSOLE_BYTES = 64 * 1024
# A guest that floods its console is slowed to this many reads a second.
CONSOLE_READS_PER_SECOND = 20


class Watchdog:
    def __init__(self, plan: dict, own: dict[int, int]) -> None:
        self.control = own[plan["control"]]
        self.drives = [own[drive] for drive in plan["drives"]]
        self.deadline: float = plan["deadline"]
        self.halt_seconds: float = plan["halt_seconds"]
        self.process_list: str = plan["cgroup_processes"]
        self.signalled: bytes = plan["signalled"].encode()
        self.loan: MemoryLoan | None = None
        self.ending = False
        self.console = b""
        self.console_rests_until = 0.0

    def spawn(self, plan: dict, own: dict[int, int]) -> None:
        console_in, self.to_guest = os.pipe()
        self.from_guest, console_out = os.pipe()
        stdin, stdout = [own[stream] for stream in plan["streams"]] or (console_in, console_out)
        inherited = {number: own[number] for number in plan["inherited"]}

        streams = {0: stdin, 1: stdout, 2: console_out}
        self.pid = fork_machine(plan["launcher"], streams, inherited, plan["cgroup_join_files"])
        self.process = os.pidfd_open(self.pid)
        for descriptor in {console_in, *streams.values(), *inherited.values()} - set(self.drives):
            os.close(descriptor)
        save("machine.pid", str(self.pid).encode())
        os.set_blocking(self.from_guest, False)
        os.set_blocking(self.to_guest, False)

    def watch(self) -> None:
        while True:
            now = time.monotonic()
            watched = [self.process, self.control, *(self.loan.events if self.loan else [])]
            pause = min(self.deadline - now, HEARTBEAT_SECONDS, self.seconds_to_watch_memory())
            if now >= self.console_rests_until:
                watched.append(self.from_guest)
            else:
                pause = min(pause, self.console_rests_until - now)

            ready, _, _ = select.select(watched, [], [], max(pause, 0))
            if self.process in ready:
                break
            if self.from_guest in ready:
                self.read_console()
            if self.control in ready:
                self.read_control()
            self.watch_memory()
            self.keep_time()

        _, status = os.waitpid(self.pid, 0)
        ended_at = time.monotonic()
        empty_cgroup(self.process_list)
        while self.read_console():
            continue

        crashed = status != 0 or b"Kernel panic" in self.console
        cause = "out_of_memory" if self.is_lending() else "crashed"
        self.record_end(cause if crashed else "powered_off", min(ended_at, self.deadline))

    def is_lending(self) -> bool:
        return self.loan is not None and self.loan.is_open

    def seconds_to_watch_memory(self) -> float:
        if not self.loan:
            return HEARTBEAT_SECONDS
        return LOAN_CHECK_SECONDS if self.loan.is_open else self.loan.seconds_to_next_check

    def watch_memory(self) -> None:
        if not self.loan:
            return
        if not self.loan.is_open:
            if self.loan.open_if_needed():
                self.tell_guest(b"out-of-memory")
        elif self.loan.close_if_repaid():
            return
        elif self.loan.must_kill_machine():
            self.record_end("out_of_memory", min(time.monotonic(), self.deadline))
            self.kill()
        else:
            self.tell_guest(b"check-memory")

    def tell_guest(self, order: bytes) -> bool:
        """This never blocks, so a guest that does not listen cannot stall the watchdog."""
        try:
            if self.signalled:
                os.kill(find_process(self.process_list, self.signalled), ORDER_SIGNALS[order])
            else:
                os.write(self.to_guest, order + b"\n")
        except OSError:
            return False
        return True

    def keep_time(self) -> None:
        self.record_traffic()
        now = time.monotonic()
        if now < self.deadline:
            # If the host loses power, the last heartbeat is the only record of how long the run lasted.
            save("heartbeat.json", f'{{"at": {now}}}'.encode())
        elif self.ending:
            self.kill()
        else:
            self.record_end("lease_ended", self.deadline)
            self.halt()

    def read_control(self) -> None:
        for line in os.read(self.control, 65536).decode().splitlines():
            verb, argument = line.split()
            if verb == "kill":
                self.record_end(argument, min(time.monotonic(), self.deadline))
                self.kill()
            elif self.ending:
                continue
            elif verb == "halt":
                self.record_end(argument, min(time.monotonic(), self.deadline))
                self.halt()
            elif verb == "lease":
                self.deadline = float(argument)
            elif verb == "lease-at-least":
                self.deadline = max(self.deadline, float(argument))

    def read_console(self) -> bool:
        self.console_rests_until = time.monotonic() + 1 / CONSOLE_READS_PER_SECOND
        try:
            data = os.read(self.from_guest, CONSOLE_BYTES)
        except BlockingIOError:
            return False

        if data:
            self.console = (self.console + data)[-CONSOLE_BYTES:]
            save("console.log", self.console)
        return bool(data)

    def record_traffic(self) -> None:
        if self.drives:
            save(
                "traffic.json", f'{{"drives": {[list(traffic_of(drive)) for drive in self.drives]}}}'.encode()
            )

    def record_end(self, cause: str, at: float) -> None:
        if not self.ending:
            self.ending = True
            save("end.json", f'{{"cause": "{cause}", "at": {at}}}'.encode())

    def halt(self) -> None:
        """Asks the guest to flush its disk and power off, and sets a deadline for that."""
        self.deadline = time.monotonic() + self.halt_seconds
        if not self.tell_guest(b"halt"):
            self.kill()

    def kill(self) -> None:
        self.deadline = time.monotonic() + HEARTBEAT_SECONDS
        os.kill(self.pid, 9)


def find_process(process_list: str, beginning: bytes) -> int:
    with open(process_list) as file:
        pids = file.read().split()
    for pid in pids:
        try:
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                if file.read(len(beginning)) == beginning:
                    return int(pid)
        except OSError:
            continue
    raise ProcessLookupError


def empty_cgroup(process_list: str) -> None:
    """Kills every process in the cgroup. The disks are unmounted, and can be flushed, only after the last has gone."""
    while True:
        with open(process_list) as file:
            if not (pids := file.read().split()):
                return
        for pid in pids:
            try:
                os.kill(int(pid), 9)
            except ProcessLookupError:
                continue
        time.sleep(0.002)


def traffic_of(device: int) -> tuple[int, int]:
    number = os.fstat(device).st_rdev
    with open(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}/stat") as file:
        figures = file.read().split()
    return int(figures[2]) * 512, int(figures[6]) * 512


def save(name: str, content: bytes) -> None:
    """Replaces a file, and ignores errors, because a full disk must not keep the watchdog from stopping the VM."""
    try:
        with open(f".{name}.draft", "wb") as file:
            file.write(content)
        os.replace(f".{name}.draft", name)
    except OSError:
        return


def flush(file: int | str) -> None:
    try:
        os.fsync(file if isinstance(file, int) else os.open(file, os.O_RDONLY))
    except OSError as error:
        print(f"Could not flush {file}: {error}", file=sys.stderr)


def run(plan: dict, own: dict[int, int]) -> None:
    """The plan names descriptors by their numbers in the daemon, which `own` maps to this process's."""
    # Open the disks now, because the pool is unmounted while no daemon runs.
    disks = [os.open(path, os.O_RDONLY) for path in plan["disks"]]
    watchdog = Watchdog(plan, own)
    if plan["memory_loan"]:
        watchdog.loan = MemoryLoan(*plan["memory_loan"])
    watchdog.spawn(plan, own)
    watchdog.watch()

    for file in (*disks, *watchdog.drives):
        flush(file)
    watchdog.record_traffic()
    for name in (*(["traffic.json"] if watchdog.drives else []), "end.json", "."):
        flush(name)
    # Close these before the FIFO closes, because the daemon takes that to mean that the drives and the pool are free.
    for file in (*disks, *watchdog.drives):
        os.close(file)
