"""Connects this terminal to a shell or a command in a sandbox. No other part of the client needs Unix."""

import os
import signal
import sys
from collections.abc import Sequence

from sandglass.aio.sandbox import ExecOptions
from sandglass.blocking.bridge import submit
from sandglass.blocking.command import Command
from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.foreground import as_command, copy_output, exit_code_of, standard_input
from sandglass.errors import Invalid


def run_terminal(sandbox_id: str, user: str | None = None) -> int:
    if not has_terminal():
        raise Invalid("This needs a Unix terminal. Use `sandboxes exec`, or ssh with `sandboxes ssh-config`.")
    rows, columns = _size()
    return _interact(
        Sandbox.named(sandbox_id).terminal(stdin=standard_input(), rows=rows, columns=columns, user=user)
    )


def run_on_terminal(sandbox_id: str, words: Sequence[str], options: ExecOptions) -> int:
    sized = options.copy()
    sized["terminal"] = _size()
    return _interact(Sandbox.named(sandbox_id).stream(as_command(words), stdin=standard_input(), **sized))


def has_terminal() -> bool:
    return sys.platform != "win32" and os.isatty(0) and os.isatty(1)


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size()
    return rows or 24, columns or 80


def _interact(shell: Command) -> int:
    import termios
    import tty

    _follow_signals(shell)

    modes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        copy_output(shell)
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, modes)
        if shell.raw.get("exit_code") != 0:
            # Resets what an interrupted program leaves on: the alternate screen, mouse reports, a hidden cursor.
            os.write(1, b"\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[?25h\x1b[0m")
    return exit_code_of(shell)


def _follow_signals(shell: Command) -> None:
    def resize(*_: object) -> None:
        submit(shell._async.resize(*_size()))

    signal.signal(signal.SIGWINCH, resize)
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT):
        signal.signal(number, lambda *_: submit(shell._async.kill(1)))
