"""Connects this terminal to a shell or a command in a sandbox. No other part of the client needs Unix."""

import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence

from sandglass.aio.sandbox import ExecOptions
from sandglass.blocking.bridge import submit
from sandglass.blocking.client import Client
from sandglass.blocking.command import Command
from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.foreground import as_command, copy_output, exit_code_of, standard_input
from sandglass.errors import Invalid

# Ctrl-], as in telnet.
_LEAVE = b"\x1d"
# What a terminal sends by itself: its kind, its modes, its cursor's place, its focus and its colours.
_ANSWER = re.compile(rb"\x1b\[[?>]?[0-9;]*(\$y|[cnRIO])|\x1b[]P][^\x07\x1b]*(\x07|\x1b\\)")


def run_terminal(sandbox_id: str, user: str | None = None) -> int:
    _require_terminal("Use `sandboxes exec`, or ssh with `sandboxes ssh-config`.")
    rows, columns = _size()
    return _interact(
        Sandbox.named(sandbox_id).terminal(stdin=standard_input(), rows=rows, columns=columns, user=user)
    )


def run_on_terminal(sandbox_id: str, words: Sequence[str], options: ExecOptions) -> int:
    sized = options.copy()
    sized["terminal"] = _size()
    return _interact(Sandbox.named(sandbox_id).stream(as_command(words), stdin=standard_input(), **sized))


def join_terminal(share_id: str) -> int:
    _require_terminal("You can join in the portal too.")

    def keys() -> Iterator[bytes]:
        for data in standard_input():
            typed, leaves, _ = data.partition(_LEAVE)
            # The owner's terminal answers a program's queries, and a second answer would be taken for typing.
            yield _ANSWER.sub(b"", typed)
            if leaves:
                submit(shell._async.kill())

    shell = Client().join_terminal(share_id, stdin=keys())
    return _interact(shell)


def _require_terminal(advice: str) -> None:
    if not has_terminal():
        raise Invalid(f"This needs a Unix terminal. {advice}")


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
