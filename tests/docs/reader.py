"""A reader of the manual, who types each example of a page in order and compares what it prints.

A page's test prepares whatever the page assumes, and then calls `follow`:

    reader.substitute("https://sandglass.example.com", live.url)
    reader.when("sandboxes forward", keeps_running(until="Forwarding"))
    reader.follow()

A substitution or a handler that no example needs fails the test, so neither outlives its example.
"""

import contextlib
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import termios
import threading
from pathlib import Path

from tests.docs.manual import matches
from tests.support.waiting import eventually

SECONDS_FOR_A_COMMAND = 240

# Each command has a shell of its own, which hands its variables and its directory on to the next.
_SCRIPT = """\
trap 'env -0 > {state}' EXIT
(exit {last_status}) && :
{command}
"""


class Reader:
    def __init__(self, page, home, environment, shell=("bash",)):
        self.page, self.home, self._shell = page, home, shell
        self.environment = environment | {"HOME": str(home), "PWD": str(home)}
        self._substitutions, self._handlers, self._unused = {}, {}, set()
        self._processes, self._last_status = [], 0
        self._scratch = tempfile.TemporaryDirectory(prefix="sandglass-reader-")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.ExitStack() as stack:
            stack.callback(self._scratch.cleanup)
            for process in self._processes:
                stack.callback(process.close)

    def substitute(self, placeholder, value):
        """In commands and in the output that the page shows. `value` may be a function, if it is known late."""
        self._substitutions[placeholder] = value
        self._unused.add(placeholder)

    def when(self, words, handler):
        """Runs each example that contains `words` by `handler(reader, command)`, which returns its Process."""
        self._handlers[words] = handler
        self._unused.add(words)

    def cannot_run(self, words, *, because):
        """The only way to leave an example out. `because` also names what tests it instead, if anything does."""
        assert because
        self.when(words, None)

    def follow(self):
        assert self.page.examples, f"{self.page} has no examples."
        for example in self.page.examples:
            self._try(example)
        assert not self._unused, f"No example in {self.page} has these any more: {self._unused}"

    def run(self, command):
        """Runs a command to its end. Handlers and the tests' own checks use this too."""
        return self.start(command).finish()

    def start(self, command, *, at_terminal=False):
        folder = Path(tempfile.mkdtemp(dir=self._scratch.name))
        script = _SCRIPT.format(state=folder / "state", last_status=self._last_status, command=command)
        argv = [*self._shell, "-aeuo", "pipefail", "-c", script]
        self._processes.append(process := Process(argv, self.environment, folder, at_terminal=at_terminal))
        return process

    def _try(self, example):
        place = f"{self.page}:{example.line}: {example.text}"
        handler = self._handler_for(example.text)
        if handler is None:
            return

        command = self._filled_in(example.text)
        if example.language == "python":
            command = shlex.join([sys.executable, "-c", command])
        process = handler(self, command)

        if not process.is_running:
            assert process.status == 0 or example.may_fail, (
                f"{place}\nexited {process.status}:\n{process.output}"
            )
            self._last_status = process.status
            self.environment = process.final_environment or self.environment
        if example.shown_output is not None:
            shown = self._filled_in(example.shown_output)
            assert matches(shown, process.output), f"{place}\nshows:\n{shown}\nbut printed:\n{process.output}"

    def _handler_for(self, text):
        for words, handler in self._handlers.items():
            if words in text:
                self._unused.discard(words)
                return handler
        return Reader.run

    def _filled_in(self, text):
        for placeholder, value in self._substitutions.items():
            if placeholder in text:
                self._unused.discard(placeholder)
                text = text.replace(placeholder, str(value() if callable(value) else value))
        return text


class Process:
    """A command in a process group of its own. Its stdout and stderr are one text, as on a screen."""

    def __init__(self, argv, environment, folder, *, at_terminal):
        self._log, self._state = folder / "output", folder / "state"
        self._keyboard = self._screen = None
        self._was_interrupted = False

        options = {"env": environment, "cwd": environment["PWD"], "stderr": subprocess.STDOUT}
        with self._log.open("wb") as log:
            if at_terminal:
                self._start_at_terminal(argv, options)
            else:
                self._shell = subprocess.Popen(
                    argv, stdin=subprocess.DEVNULL, stdout=log, start_new_session=True, **options
                )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def is_running(self):
        return self._shell.poll() is None

    @property
    def status(self):
        """0 also if the reader's own Ctrl-C ended it."""
        status = self._shell.returncode
        return 0 if self._was_interrupted and status in (130, -signal.SIGINT) else status

    @property
    def final_environment(self):
        """None if the shell was killed, or replaced itself."""
        if not self._state.exists():
            return None
        return dict(entry.split("=", 1) for entry in self._state.read_text().split("\0") if entry)

    def wait_for(self, pattern):
        """Returns the match, once the output has one."""
        with contextlib.suppress(AssertionError):
            eventually(lambda: re.search(pattern, self.output) or not self.is_running, SECONDS_FOR_A_COMMAND)
        found = re.search(pattern, self.output)
        assert found, f"{pattern!r} is not in:\n{self.output}"
        return found

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    def interrupt(self):
        """Presses Ctrl-C, and waits for the end."""
        self._was_interrupted = True
        os.killpg(self._shell.pid, signal.SIGINT)
        return self.finish()

    def finish(self):
        self._shell.wait(SECONDS_FOR_A_COMMAND)
        if self._screen:
            self._screen.join(SECONDS_FOR_A_COMMAND)
        return self

    def close(self):
        try:
            if self.is_running:
                self.interrupt()
        finally:
            if self.is_running:
                os.killpg(self._shell.pid, signal.SIGKILL)
            if self._keyboard:
                os.close(self._keyboard)

    def _start_at_terminal(self, argv, options):
        self._keyboard, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (24, 120))
        self._shell = subprocess.Popen(
            ["setsid", "--ctty", *argv], stdin=terminal, stdout=terminal, **options
        )
        os.close(terminal)
        self._screen = threading.Thread(target=self._copy_screen, daemon=True)
        self._screen.start()

    def _copy_screen(self):
        # Reading fails with EIO once the last process has closed the terminal.
        with self._log.open("ab", buffering=0) as log, contextlib.suppress(OSError):
            while data := os.read(self._keyboard, 65536):
                log.write(data)


def keeps_running(*, until):
    """A handler for a server. Once it has printed `until`, the reader goes on in another terminal."""

    def handler(reader, command):
        process = reader.start(command)
        process.wait_for(until)
        return process

    return handler


def is_interrupted(*, after):
    """A handler for a command that runs until Ctrl-C, which the reader presses once it has printed `after`."""
    return lambda reader, command: keeps_running(until=after)(reader, command).interrupt()


def opens_a_shell(reader, command):
    """A handler for an interactive shell. The reader has it work out a sum, and leaves."""
    process = reader.start(command, at_terminal=True)
    process.wait_for(r"[#$] ")
    process.type("echo sum=$((20 + 22))\r")
    process.wait_for("sum=42")
    process.type("exit\r")
    return process.finish()
