"""Connects this terminal to a shell in a sandbox. No other part of the client needs Unix."""

import os
import signal
import sys

from sandglass.blocking.bridge import submit
from sandglass.blocking.command import Command
from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.foreground import copy_output, exit_code_of, standard_input
from sandglass.errors import Invalid


def run_terminal(sandbox_id: str, user: str | None = None) -> int:
    if sys.platform == "win32" or not (os.isatty(0) and os.isatty(1)):
        raise Invalid("This needs a Unix terminal. Use `sandboxes exec`, or ssh with `sandboxes ssh-config`.")

    import termios
    import tty

    columns, rows = os.get_terminal_size()
    shell = Sandbox.named(sandbox_id).terminal(
        stdin=standard_input(), rows=rows or 24, columns=columns or 80, user=user
    )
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
        columns, rows = os.get_terminal_size()
        submit(shell._async.resize(rows or 24, columns or 80))

    signal.signal(signal.SIGWINCH, resize)
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT):
        signal.signal(number, lambda *_: submit(shell._async.kill(1)))
