"""Users who do all that can be done with a sandbox, and remember what they were told."""

import contextlib
import hashlib
import random
import threading
import time
from collections import Counter
from datetime import UTC, datetime

import psycopg

from sandglass import Sandbox, SandglassError, errors
from sandglass.transport.stream import LARGE_WINDOW_BYTES
from tests.support.waiting import eventually

WEIGHTS = {"write": 10, "check": 3, "upload": 2, "snapshot": 1, "create_another": 1, "stop": 2, "delete": 1}
WEIGHTS |= {"remember": 3, "pause": 2, "resume": 2, "fork": 1}
# The word is only in this process's memory. With a deleted file, gVisor has to freeze the sandbox in order to pause it.
REMEMBER = (
    "pkill -f '^word-'; {holding} setsid bash -c 'exec -a word-$0 sleep infinity' {word} &> /dev/null &"
)
HOLD_DELETED_FILE = "exec 3> /root/held; rm /root/held;"
RECALL = "pgrep -af '^word-' || true"
UPLOADS = "/root/uploads"
# A guest takes a few seconds to be sure that an upload has stalled.
PARTS_GO = """
parts() { find /root -name '.sandglass-*'; }
for _ in $(seq 30); do test -z "$(parts)" && break; sleep 1; done
parts
"""

# A user may start a sandbox whose create has failed, and fork it with its labels. So only its own first run counts.
HAS_RUN = """
    SELECT 1 FROM sandboxes_sandbox sandbox WHERE labels->>'attempt' = %s AND forked_from_id IS NULL
    AND (SELECT started_at FROM sandboxes_run WHERE sandbox_id = sandbox.id ORDER BY created_at LIMIT 1) IS NOT NULL
"""
HAS_FORKS = "SELECT 1 FROM sandboxes_sandbox WHERE starts_with(name, %s) AND first_started_at IS NOT NULL"
HAS_BOOTED_SINCE = """
    SELECT 1 FROM sandboxes_run
    WHERE sandbox_id = %s AND created_at > %s AND (memory_from = '' OR strpos(memory_note, 'It was frozen') > 0)
"""
IS_SAVED = "SELECT 1 FROM sandboxes_snapshot WHERE name = %s AND is_ready"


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
        # The writes in the current sandbox for which `sync` has returned.
        self.files = {}
        # The latest saved snapshot, and the files that it must contain.
        self.snapshot = None
        # The errors of creates, snapshots and forks, by label or name, which had not taken effect when they failed.
        self.refused_creates, self.refused_snapshots, self.refused_forks = {}, {}, {}
        # The word that a process of the current sandbox holds, and since when.
        self.word = None
        self.may_have_part_of_an_upload = False
        # The step in progress, and the step that the harness wants next.
        self.step = self.wanted_step = None

    def run(self):
        while not self.ending.wait(self.chance.uniform(0.3, 1)):
            (step,) = self.chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
            step = self.wanted_step or step
            if not self.box:
                step = "create"
            elif self.box.state == "paused" and step not in ("delete", "fork", "stop"):
                step = "resume"
            elif self.box.state not in ("running", "paused") and step != "delete":
                step = "start"
            elif self.may_have_part_of_an_upload and self.box.state == "running":
                step = "look_for_parts"
            try:
                getattr(self, f"do_{step}")()
                self.outcomes[step] += 1
            except SandglassError as error:
                self.outcomes[f"{step}: {error.code}"] += 1
                if isinstance(error, errors.InternalError):
                    self.broken_promises.append(f"{step} met an internal error")
                with contextlib.suppress(SandglassError):
                    self._catch_up()
            except Exception as error:
                self.broken_promises.append(f"{step} raised {error!r}")

    def check_for_the_last_time(self):
        self._catch_up()
        if self.box:
            self.box.start()
            assert self.do_check()
            self._check_word(self.box)
            self.do_look_for_parts()
        if self.snapshot:
            snapshot, files = self.snapshot
            with create_on(self.machine, snapshot=snapshot) as copy:
                assert self._check(copy, files)

    def _catch_up(self):
        """Rereads the state: a request without a response may have taken effect, and a machine may have been killed."""
        try:
            self.box = Sandbox.get(self.name, client=self.machine.live.client)
        except errors.NotFound:
            self.box = None
        if not self.box or self.box.state == "deleting":
            if self.files:
                self.broken_promises.append(f"The sandbox of {self.name} vanished")
            self.box, self.files, self.word = None, {}, None

    @contextlib.contextmanager
    def _open_to_faults(self, step):
        self.step = step
        try:
            yield
        finally:
            self.step = None

    @contextlib.contextmanager
    def _recording_failure(self, refused, name, has_happened):
        """Records a failed request, which must never take effect later.

        A request that got no response, or lost the database, may have taken effect already, and is then not recorded.
        """
        try:
            yield
        except SandglassError as error:
            is_in_doubt = error.code in ("unreachable", "unavailable")
            if not (is_in_doubt and eventually(lambda: self._ask(has_happened, name), seconds=120)[0][0]):
                refused[name] = error
            raise

    def _ask(self, query, *values):
        with contextlib.suppress(psycopg.OperationalError):
            return self.machine.live.query(f"SELECT EXISTS ({query})", *values)
        return None

    def _create(self, **options):
        attempt = self._new_name()
        with (
            self._recording_failure(self.refused_creates, attempt, HAS_RUN),
            self._open_to_faults("create_another"),
        ):
            return create_on(self.machine, labels={"attempt": attempt}, **options)

    def _new_name(self):
        return f"n{self.chance.randbytes(8).hex()}"

    def do_create(self):
        self.box = self._create(name=self.name)

    def do_create_another(self):
        self._create().delete()

    def do_snapshot(self):
        name, earlier = self._new_name(), self.snapshot
        with (
            self._recording_failure(self.refused_snapshots, name, IS_SAVED),
            self._open_to_faults("snapshot"),
        ):
            self.snapshot = self.box.save_snapshot(name), dict(self.files)
        if earlier:
            earlier[0].delete()

    def do_upload(self):
        """A file is named after its hash, so that an incomplete file can be detected."""
        data = self.chance.randbytes(16) * (LARGE_WINDOW_BYTES // 16 + 2)

        def slowly():
            yield data[:-16]
            with self._open_to_faults("upload"):
                time.sleep(0.5)
            yield data[-16:]

        self.may_have_part_of_an_upload = True
        self.box.upload(f"{UPLOADS}/{hashlib.sha256(data).hexdigest()}", slowly())
        self.may_have_part_of_an_upload = False

    def do_look_for_parts(self):
        result = self.box.exec(PARTS_GO, timeout=120)
        if result.exit_code == 0 and result.stdout:
            self.broken_promises.append(f"An interrupted upload left {result.stdout} in {self.box.id}")
        self.may_have_part_of_an_upload = result.exit_code != 0

    def do_write(self):
        name, text = (self.chance.randbytes(8).hex() for _ in range(2))
        if self.box.exec(f"echo {text} > {name} && sync {name} .", timeout=60).exit_code == 0:
            self.files[name] = text

    def do_check(self):
        result = self.box.exec(f"sha256sum {UPLOADS}/* 2>/dev/null; rm -f {UPLOADS}/*", timeout=60)
        for digest, path in map(str.split, result.stdout.splitlines() if result.exit_code == 0 else ()):
            if path != f"{UPLOADS}/{digest}":
                self.broken_promises.append(f"{self.box.id} has only part of {path}")
        return self._check(self.box, self.files)

    def _check(self, box, files):
        result = box.exec("grep -rs . ; true", timeout=60)
        found = dict(line.partition(":")[::2] for line in result.stdout.splitlines())
        if result.exit_code == 0 and (lost := files.items() - found.items()):
            self.broken_promises.append(f"{box.id} lost {sorted(lost)}")
        return result.exit_code == 0

    def do_remember(self):
        self.word, word, began = None, self._new_name(), datetime.now(UTC)
        holding = HOLD_DELETED_FILE if self.chance.random() < 0.3 else ""
        line = (
            f"{REMEMBER.format(holding=holding, word=word)} until pgrep -f ^word-{word}; do sleep 0.1; done"
        )
        if self.box.exec(line, timeout=60).exit_code == 0:
            self.word = word, began

    def _check_word(self, box):
        """Only a boot may lose the word, and a resume may boot only if a frozen machine has been killed."""
        result = box.exec(RECALL, timeout=60)
        if not self.word or result.exit_code != 0:
            return
        if self.word[0] in result.stdout:
            self.outcomes["a process carried on"] += 1
            return

        since, self.word = self.word[1], None
        if not eventually(lambda: self._ask(HAS_BOOTED_SINCE, self.box.id, since), seconds=120)[0][0]:
            self.broken_promises.append(f"{box.id} lost its processes. {box.memory_note}")

    def do_pause(self):
        with self._open_to_faults("pause"):
            self.box.pause()
        self.outcomes["frozen"] += self.box.frozen

    def do_resume(self):
        if self.box.state == "running":
            self.box.pause()
        with self._open_to_faults("resume"):
            self.box.resume()
        self._check_word(self.box)

    def do_fork(self):
        name = self._new_name()
        with self._recording_failure(self.refused_forks, name, HAS_FORKS), self._open_to_faults("fork"):
            forks = self.box.fork(2, name=name)
        try:
            for fork in forks:
                self._check(fork, self.files)
                self._check_word(fork)
        finally:
            for fork in forks:
                fork.delete()

    def do_stop(self):
        self.box.stop()

    def do_start(self):
        self.box.start()

    def do_delete(self):
        self.files, self.word = {}, None
        self.box.delete()
        self.box = None
