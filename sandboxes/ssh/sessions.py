"""Connects one SSH channel to a command, with flow control in both directions."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import asyncssh

from common.errors import ApiError
from sandboxes.commands.actions import LOGIN_SHELL, Invocation
from sandboxes.commands.streams import CommandStream

SFTP_SERVER = "/usr/lib/openssh/sftp-server"
MAX_WAITING_CHUNKS = 32
SANDGLASS_FAILED = 125


class _Pipe:
    def __init__(self) -> None:
        self._waiting: asyncio.Queue[Callable[[CommandStream], Awaitable[None]]] = asyncio.Queue()
        self._writable = asyncio.Event()
        self._writable.set()
        self._task: asyncio.Task[None] | None = None

    def connection_made(self, chan: Any) -> None:
        self._ssh = chan

    def connection_lost(self, exc: Exception | None) -> None:
        if self._task:
            self._task.cancel()

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._waiting.put_nowait(partial(CommandStream.write, data=data))
        if self._waiting.qsize() >= MAX_WAITING_CHUNKS:
            self._ssh.pause_reading()

    def eof_received(self) -> bool:
        self._tell("stdin_end")
        return True

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def _tell(self, kind: str, **fields: object) -> None:
        if kind == "stdin_end" or self._waiting.qsize() < 4 * MAX_WAITING_CHUNKS:
            self._waiting.put_nowait(lambda stream: stream.tell(kind, **fields))

    async def _carry(self, stream: CommandStream) -> None:
        feeder = asyncio.create_task(self._feed(stream))
        try:
            with contextlib.suppress(BrokenPipeError):
                async for number, data in stream.output():
                    self._ssh.write(data, asyncssh.EXTENDED_DATA_STDERR if number == 2 else None)
                    await self._writable.wait()
        finally:
            feeder.cancel()
            await asyncio.shield(stream.close())

    async def _feed(self, stream: CommandStream) -> None:
        while True:
            await (await self._waiting.get())(stream)
            if self._waiting.empty():
                self._ssh.resume_reading()


class Session(_Pipe, asyncssh.SSHServerSession[bytes]):
    def __init__(self, begin: Callable[[Invocation], Awaitable[CommandStream]], sftp_folder: str) -> None:
        super().__init__()
        self._begin = begin
        self._sftp_folder = sftp_folder

    def shell_requested(self) -> bool:
        return True

    def exec_requested(self, command: str) -> bool:
        return True

    def subsystem_requested(self, subsystem: str) -> bool:
        return subsystem == "sftp"

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        self._tell("resize", rows=height or 24, columns=width or 80)

    def signal_received(self, name: str) -> None:
        if known := signal.Signals.__members__.get(f"SIG{name}"):
            self._tell("signal", signal=known.value)

    def session_started(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            stream = await self._begin(self._invocation())
            await self._carry(stream)
            if stream.command.exit_code is None:
                raise ApiError("not_running", "The sandbox stopped.")
            self._ssh.exit(stream.command.exit_code)
        except ApiError as error:
            with contextlib.suppress(BrokenPipeError):
                self._ssh.write_stderr(f"sandglass: {error.message}\r\n".encode())
                self._ssh.exit(SANDGLASS_FAILED)

    def _invocation(self) -> Invocation:
        ssh = self._ssh
        if ssh.get_subsystem():
            return Invocation([SFTP_SERVER], cwd=self._sftp_folder, stdin=True, foreground=True, private=True)

        command = ssh.get_command() or LOGIN_SHELL
        if (kind := ssh.get_terminal_type()) is None:
            return Invocation(command, stdin=True, foreground=True)

        columns, rows, *_ = ssh.get_terminal_size()
        env = {"TERM": kind} if kind else {}
        return Invocation(command, env=env, stdin=True, foreground=True, terminal=(rows or 24, columns or 80))


class Forward(_Pipe, asyncssh.SSHTCPSession[bytes]):
    def __init__(self, stream: CommandStream) -> None:
        super().__init__()
        self._stream = stream

    def session_started(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        with contextlib.suppress(ApiError):
            await self._carry(self._stream)
        self._ssh.close()
