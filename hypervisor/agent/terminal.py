"""A command on a pseudo-terminal."""

import contextlib
import fcntl
import os
import signal
import struct
import termios
from collections.abc import Callable

from .command import OUT_OF_MEMORY, Command
from .frames import Kind
from .pipes import PipeReader, PipeWriter
from .stream import Request

_HANG_UP_GRACE_SECONDS = 1
_IUTF8 = 0o40000
_END_OF_FILE = b"\x04"


class Terminal(Command):
    def _connect(self, request: Request, owner: int) -> tuple[int, int, int]:
        self._master, slave = os.openpty()
        self.is_open = True
        self.on_resize: set[Callable[[int, int], None]] = set()
        with contextlib.suppress(OSError):
            os.fchown(slave, owner, -1)

        modes = termios.tcgetattr(slave)
        modes[0] |= _IUTF8
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        self.resize(*request["terminal"])

        self._types_end_of_file: bool = request["types_end_of_file"]
        self._writer = PipeWriter(self._stream.input, self._master, self._on_input_end)
        self._reader = PipeReader(self._stream.output, {os.dup(self._master): Kind.STDOUT})
        if self._types_end_of_file and not request["stdin"]:
            self._stream.input.end()
        return slave, os.dup(slave), os.dup(slave)

    def _on_input_end(self) -> None:
        """A terminal's input has no end, so this types Ctrl-D: once to complete any last line, and once more."""
        if self._types_end_of_file and self._stream.input.has_ended:
            with contextlib.suppress(OSError):
                os.write(self._master, _END_OF_FILE * 2)

    def _close_pipes(self) -> None:
        super()._close_pipes()
        os.close(self._master)

    def resize(self, rows: int, columns: int) -> None:
        if self.is_open:
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
            # gVisor does not send SIGWINCH itself. The signal also makes a program redraw for a client that
            # reconnects.
            self._signal_session(signal.SIGWINCH)
            self.size = (rows, columns)
            for tell in self.on_resize:
                tell(rows, columns)

    def open_keyboard(self) -> int:
        """Returns another descriptor to type on, which the caller closes."""
        return os.dup(self._master)

    def show_notice(self, text: str) -> None:
        """Writes on the screen, as `wall` does. A terminal whose output a program reads is left alone."""
        if self.is_open and not self._types_end_of_file:
            self._reader.add_notice(Kind.STDOUT, f"\r\n\x1b[7msandglass: {text}\x1b[27m\r\n".encode())

    def send_signal(self, number: int) -> None:
        if number == signal.SIGHUP:
            self.hang_up()
        else:
            super().send_signal(number)

    def hang_up(self) -> None:
        """Ends the session. Processes that left the session or ignore SIGHUP, such as tmux and nohup, keep running."""
        self._cancel_start(signal.SIGHUP)
        self._signal_session(signal.SIGHUP, signal.SIGCONT)
        self._loop.call_later(_HANG_UP_GRACE_SECONDS, self._kill_shell)

    def _kill_shell(self) -> None:
        if self._pid is not None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def _signal_session(self, *numbers: int) -> None:
        for pid in self._cgroup.members() if self._pid else []:
            with contextlib.suppress(ProcessLookupError):
                for number in numbers if os.getsid(pid) == self._pid else ():
                    os.kill(pid, number)

    def _on_out_of_memory(self) -> None:
        self._reader.add_notice(Kind.STDOUT, b"\r\n" + OUT_OF_MEMORY + b"\r\n")

    def _on_exit(self, exit_code: int) -> None:
        self.is_open = False
        self._close_input()
        os.close(self._master)
        super()._on_exit(exit_code)
