"""A host without machines, for quick tests of the portal. It passes the lifecycle contract tests."""

import threading
import time
import uuid
from dataclasses import dataclass, field

from hypervisor.client.host import HostError, HostUnreachable
from hypervisor.protocol.messages import (
    CommandReport,
    HostReport,
    MountReport,
    PauseReport,
    RunReport,
    RunSpec,
    SnapshotReport,
    TerminalReport,
    Use,
    WarmPoolCounts,
)


@dataclass
class FakeRun:
    spec: RunSpec
    began: float | None
    lease_seconds: float
    ended: float | None = None
    cause: str | None = None
    detail: str = ""
    mounts: list[MountReport] = field(default_factory=list)
    terminals: list[TerminalReport] = field(default_factory=list)
    use: Use = field(default_factory=Use)
    pause: PauseReport | None = None
    memory_lost_because: str = ""
    inherited_commands: dict = field(default_factory=dict)


class FakeHost:
    """The fake reads the time of day, so that a test can move its clock together with Django's."""

    def __init__(self, cores=8, memory_mib=64 * 1024):
        self.cores, self.memory_mib = cores, memory_mib
        self.reachable = True
        self.boot_failure = None
        self.runs = {}
        self.disks = set()
        self.stored = set()
        self.images = set()
        self.disk_bytes = 10**9
        self.memory_bytes = 2 * 10**9
        # The paused run of each sandbox, and the commands in each snapshot that has memory.
        self.paused = {}
        self.saved_commands = {}
        # Why no memory can be saved.
        self.obstacle = ""
        self.region = "local"
        self.commands = {}
        self.specs = {}
        self.warm_pool_target = WarmPoolCounts()
        self.disk_is_low = False
        self.secret_uses, self.blocked = [], []
        # The names of methods that take effect, but whose answers never arrive.
        self.loses_answers_to = set()
        # Callbacks that run while the next machine is `starting`, or while the next snapshot is being copied.
        self.meanwhile = []
        self._tombstones = set()
        self._lock = threading.RLock()

    def __getattribute__(self, name):
        """Makes each client method atomic, and makes it fail while the host is unreachable."""
        value = object.__getattribute__(self, name)
        if name.startswith("_") or not callable(value) or name == "end":
            return value

        def call(*args, **kwargs):
            if not self.reachable:
                raise HostUnreachable
            with self._lock:
                answer = value(*args, **kwargs)
            if name in self.loses_answers_to:
                raise HostUnreachable
            return answer

        return call

    def end(self, run_id, cause):
        run = self.runs[run_id]
        if self._report(run).state != "ended":
            run.ended, run.cause = time.time(), cause

    def report(self):
        runs = [self._report(run) for run in self.runs.values()]
        capacity = {"cores": self.cores, "memory_mib": self.memory_mib, "disk_is_low": self.disk_is_low}
        return HostReport(
            isolation="microvm",
            region=self.region,
            accepting=True,
            runs=runs,
            secret_uses=self.secret_uses,
            package_hosts={"pip": ["files.index.test", "index.test"], "npm": []},
            warm_pool_target=self.warm_pool_target,
            **capacity,
        )

    def set_warm_pool_target(self, warm_pool_target):
        self.warm_pool_target = warm_pool_target

    def start_run(self, spec):
        if spec.id in self._tombstones:
            return RunReport(id=spec.id, state="ended", cause="stopped")

        if spec.id not in self.runs and not {spec.image_id, *spec.source_ids} <= {"", *self.images}:
            raise HostError("The host lacks the image.", code="image_missing")

        run = self.runs.setdefault(spec.id, FakeRun(spec, None, spec.lease_seconds))
        self._let_others_act()
        if self._report(run).state == "starting":
            self._boot(run)
        return self._report(run)

    def _let_others_act(self):
        while self.meanwhile:
            self.meanwhile.pop(0)()

    def _boot(self, run):
        spec, failure = run.spec, self.boot_failure
        if spec.sandbox_id not in self.disks:
            if not spec.may_create_disk:
                failure = "The sandbox's disk is missing from its host."
            elif spec.snapshot_id and spec.snapshot_id not in self.stored:
                failure = "The snapshot is missing from its host."
        if self._live_runs(spec.sandbox_id) != [run]:
            failure = "An earlier run of this sandbox has not ended yet."

        if failure:
            run.ended, run.cause, run.detail = time.time(), "failed", failure
        else:
            run.began = time.time()
            run.mounts = [MountReport(used_bytes=None if m.read_only else 0) for m in spec.mounts]
            self.disks.add(spec.sandbox_id)
            self.stored |= {mount.drive_id for mount in spec.mounts}
            self._restore(run)

    def _restore(self, run):
        spec, paused = run.spec, self.paused.pop(run.spec.sandbox_id, None)
        if spec.memory_from == "pause" and paused:
            run.terminals = paused.terminals
        elif spec.memory_from and spec.snapshot_id in self.saved_commands:
            for original in self.saved_commands[spec.snapshot_id]:
                run.inherited_commands[own := uuid.uuid5(spec.sandbox_id, original.hex)] = original
                self.commands[own] = self.commands[original].model_copy(update={"id": own})
        elif spec.memory_from:
            run.memory_lost_because = "The saved memory is missing from its host."

    def pause_run(self, run_id, wanted):
        if run_id not in self.runs or (report := self._report(run := self.runs[run_id])).state != "running":
            return self.stop_run(run_id)
        if report.idle_seconds < wanted.idle_seconds:
            raise HostError("It is in use again.", code="conflict")
        if self.obstacle and not wanted.may_freeze:
            raise HostError(self.obstacle, code="cannot_save")

        run.pause = PauseReport(
            memory_bytes=0 if self.obstacle else self.memory_bytes, frozen_because=self.obstacle
        )
        self.paused[run.spec.sandbox_id] = run
        self.end(run_id, "paused")
        return self._report(run)

    def give_up_pause(self, sandbox_id, run_id=None):
        run = self.paused.pop(sandbox_id, None)
        return [each.model_copy(update={"state": "interrupted"}) for each in run.terminals] if run else []

    def fork(self, sandbox_id, specs):
        self.save_snapshot(specs[0].snapshot_id, sandbox_id, with_memory=True)
        reports = [self.start_run(spec) for spec in specs]
        self.delete_snapshot(specs[0].snapshot_id)
        return reports

    def renew_leases(self, seconds_of_run):
        for run in self.runs.values():
            if run.spec.id in seconds_of_run and self._report(run).state == "running":
                # A lease that is shortened below the time already used ends the run now, not in the past.
                run.lease_seconds = max(seconds_of_run[run.spec.id], time.time() - run.began)

    def stop_run(self, run_id, *, keep_files=True):
        if run_id not in self.runs:
            self._tombstones.add(run_id)
            return RunReport(id=run_id, state="ended", cause="stopped")
        self.end(run_id, "stopped")
        return self._report(self.runs[run_id])

    def set_network(self, run_id, policy):
        self._run(run_id).spec.network = policy

    def set_secrets(self, run_id, secrets):
        if secrets.version >= (spec := self._run(run_id).spec).secrets.version:
            spec.secrets = secrets

    def settle_secret_uses(self, uses):
        self.secret_uses = [use for use in self.secret_uses if use not in uses]

    def blocked_connections(self, sandbox_id):
        return self.blocked

    def metrics(self, sandbox_id, *, seconds):
        return []

    def forget_run(self, run_id):
        if run_id in self.runs and self._report(self.runs[run_id]).state == "ended":
            del self.runs[run_id]
            self._tombstones.add(run_id)

    def delete_sandbox(self, sandbox_id):
        for run in self._live_runs(sandbox_id):
            self.end(run.spec.id, "stopped")
        self.disks.discard(sandbox_id)
        self.give_up_pause(sandbox_id)

    def save_snapshot(self, snapshot_id, sandbox_id, *, with_memory=False):
        if with_memory and self.obstacle:
            raise HostError(self.obstacle, code="cannot_save")
        if with_memory:
            self.saved_commands[snapshot_id] = [
                key for key, each in self.commands.items() if each.exit_code is None
            ]
        self.stored.add(snapshot_id)
        self._let_others_act()
        memory_bytes, commands = self.memory_bytes * with_memory, self.saved_commands.get(snapshot_id, [])
        return SnapshotReport(
            used_bytes=self.disk_bytes + memory_bytes, memory_bytes=memory_bytes, commands=commands
        )

    def delete_snapshot(self, snapshot_id):
        self.stored.discard(snapshot_id)

    delete_drive = delete_snapshot

    def send_image(self, image, blob_path, *, max_bytes):
        for layer in image.layers:
            blob_path(layer.digest).stat()
        self.images.add(image.id)
        return self.disk_bytes

    def delete_image(self, image_id):
        self.images.discard(image_id)

    def start_command(self, run_id, spec):
        if self._report(self._run(run_id)).state != "running":
            raise HostError("The sandbox is not running.", code="not_running")
        report = CommandReport(id=spec.id, state="running", seconds=0, output_bytes=0, first_offset=0)
        report = self.commands.setdefault(spec.id, report)
        if report.exit_code is None:
            report.state = "queued" if spec.queued and spec.id not in self.specs else "running"
            self.specs |= {} if spec.queued else {spec.id: spec}
        return report

    def command(self, sandbox_id, command_id, *, wait_seconds=0):
        if command_id not in self.commands:
            raise HostError("The host has no record of that command.", code="not_found")
        return self.commands[command_id]

    def signal_command(self, sandbox_id, command_id, number):
        report = self.command(sandbox_id, command_id)
        report.state, report.exit_code = "killed", 128 + number
        return report

    def terminals(self, sandbox_id):
        runs = [run for run in self.runs.values() if run.spec.sandbox_id == sandbox_id]
        run = self.paused.get(sandbox_id) or next(reversed(runs), None)
        return run.terminals if run else []

    def signal_terminal(self, sandbox_id, terminal_id, number):
        terminal = next(each for each in self.terminals(sandbox_id) if each.id == terminal_id)
        terminal.state, terminal.exit_code = "exited", 128 + number

    def settle_terminal(self, run_id, terminal_id):
        next(each for each in self._run(run_id).terminals if each.id == terminal_id).is_settled = True

    async def open_stream(self, spec, data=b""):
        raise HostError("A fake host has no guests to stream to.")

    def _run(self, run_id):
        if run_id not in self.runs:
            raise HostError("The sandbox is not running.", code="not_running")
        return self.runs[run_id]

    def _live_runs(self, sandbox_id):
        runs = [run for run in self.runs.values() if run.spec.sandbox_id == sandbox_id]
        return [run for run in runs if self._report(run).state != "ended"]

    def _report(self, run):
        if run.ended is None and run.began is not None and time.time() >= run.began + run.lease_seconds:
            run.ended, run.cause = run.began + run.lease_seconds, "lease_ended"

        seconds = (
            None if run.began is None else min((run.ended or time.time()) - run.began, run.lease_seconds)
        )
        return RunReport(
            id=run.spec.id,
            state="ended" if run.ended is not None else "starting" if run.began is None else "running",
            seconds=seconds,
            lease_seconds=run.lease_seconds,
            cause=run.cause,
            detail=run.detail,
            disk_bytes=self.disk_bytes,
            mounts=run.mounts,
            use=run.use,
            pause=run.pause,
            memory_lost_because=run.memory_lost_because,
            inherited_commands=run.inherited_commands,
            terminals=[terminal.model_copy() for terminal in run.terminals if not terminal.is_settled],
            network_digest=run.spec.network.digest,
            secrets_version=run.spec.secrets.version,
            running_commands=[id for id, command in self.commands.items() if command.exit_code is None],
            idle_seconds=0 if any(c.exit_code is None for c in self.commands.values()) else seconds or 0,
        )
