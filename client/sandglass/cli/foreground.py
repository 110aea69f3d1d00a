"""Makes a remote command behave like a local one: its bytes, its signals and its exit status."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from sandglass.aio.sandbox import ExecOptions
from sandglass.blocking.bridge import submit
from sandglass.blocking.command import Command
from sandglass.blocking.sandbox import Sandbox
from sandglass.cli.display import print_notice
from sandglass.errors import NotRunning
from sandglass.transport.stream import CHUNK_BYTES, Gap, Output

# Linux's signal numbers, which may differ from this machine's.
_FORWARDED = {"SIGHUP": 1, "SIGINT": 2, "SIGQUIT": 3, "SIGTERM": 15}
_SIGKILL, _SIGPIPE = 9, 13
_INTERRUPTS_BEFORE_KILL = 3


def run_in_foreground(sandbox_id: str, words: Sequence[str], options: ExecOptions) -> int:
    sandbox = Sandbox.named(sandbox_id)
    command = sandbox.stream(as_command(words), stdin=standard_input(), **options)
    _forward_signals(command)
    submit(_mention_queue(command))
    copy_output(command, on_broken_pipe=lambda: command.kill(_SIGPIPE))

    if command.state == "timed_out":
        print_notice(f"sandglass: The command was killed at its time limit of {options.get('timeout')}.")
    return exit_code_of(command)


def as_command(words: Sequence[str]) -> str | Sequence[str]:
    """One argument is run by a shell. Several are a program and its arguments."""
    return words[0] if len(words) == 1 else words


def exit_code_of(command: Command) -> int:
    if command.exit_code is None:
        sandbox = Sandbox.get(command.sandbox_id)
        why = "" if sandbox.state == "running" else f" {sandbox.reason}"
        raise NotRunning(f"The sandbox stopped before the command ended.{why}")
    return command.exit_code


async def _mention_queue(command: Command) -> None:
    while not command.raw:
        await asyncio.sleep(0.5)
    if command.state == "queued":
        print_notice(
            "sandglass: The workspace is at its limit of concurrent commands, so this one is queued."
        )


def copy_output(events: Iterable[Output | Gap], on_broken_pipe: Callable[[], object] | None = None) -> None:
    for event in events:
        if isinstance(event, Gap):
            print_notice(f"\nsandglass: {event.missing_bytes:,} bytes of output are no longer kept.")
            continue

        try:
            write_all(1 if event.stream == "stdout" else 2, event.data)
        except BrokenPipeError:
            if on_broken_pipe is None:
                raise
            on_broken_pipe()


def write_all(descriptor: int, data: bytes) -> None:
    _use_binary(descriptor)
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            time.sleep(0.005)


def standard_input() -> Iterator[bytes]:
    # If standard input was closed, descriptor 0 may belong to another file by now.
    if sys.stdin is None:
        return

    _use_binary(0)
    while True:
        try:
            data = os.read(0, CHUNK_BYTES)
        except BlockingIOError:
            time.sleep(0.005)
            continue
        except OSError:
            # A background job may not read its terminal, and `nohup` leaves nothing to read.
            return
        if not data:
            return
        yield data


def _use_binary(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.setmode(descriptor, os.O_BINARY)


def _forward_signals(command: Command) -> None:
    """The third Ctrl-C kills a command that ignored the first two. The fourth ends this program."""
    interrupts = 0

    def forward(number: int, _: object) -> None:
        nonlocal interrupts
        interrupts += number == signal.SIGINT
        if interrupts > _INTERRUPTS_BEFORE_KILL:
            raise KeyboardInterrupt
        remote = (
            _SIGKILL if interrupts == _INTERRUPTS_BEFORE_KILL else _FORWARDED[signal.Signals(number).name]
        )
        submit(command._async.kill(remote))

    for name in _FORWARDED.keys() & signal.Signals.__members__.keys():
        if signal.getsignal(signal.Signals[name]) != signal.SIG_IGN or name == "SIGINT":
            signal.signal(signal.Signals[name], forward)
    if sys.platform != "win32":
        signal.signal(signal.SIGTTIN, signal.SIG_IGN)
