"""Connects one SSH channel to a stream, with flow control in both directions."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable
from typing import Any

import asyncssh

from common.errors import ApiError
from hypervisor.agent.frames import Kind
from hypervisor.agent.layout import SFTP_SERVER
from hypervisor.client.streams import HostStream
from sandboxes.commands.actions import open_command, open_process
from sandboxes.commands.invocations import LOGIN_SHELL, Invocation, terminal_size
from sandboxes.commands.streams import CommandStream
from sandboxes.hosts.streams import GRACE_SECONDS
from sandboxes.terminals.actions import open_terminal

MAX_WAITING_CHUNKS = 32
SANDGLASS_FAILED = 125

# Takes an actor and a sandbox, and returns a stream that is not open yet.
Action = Callable[..., CommandStream]


class _Pipe:
    def __init__(self) -> None:
        self._waiting: asyncio.Queue[bytes | Callable[[HostStream], None]] = asyncio.Queue()
        self._writable = asyncio.Event()
        self._writable.set()
        self._may_pause = True
        self._task: asyncio.Task[None] | None = None

    def connection_made(self, chan: Any) -> None:
        self._ssh = chan

    def connection_lost(self, exc: Exception | None) -> None:
        if self._task:
            self._task.cancel()

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._waiting.put_nowait(data)
        if self._may_pause and self._waiting.qsize() >= MAX_WAITING_CHUNKS:
            self._ssh.pause_reading()

    def eof_received(self) -> bool:
        self._waiting.put_nowait(HostStream.end_input)
        return True

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def _tell(self, change: Callable[[HostStream], None]) -> None:
        if self._waiting.qsize() < 4 * MAX_WAITING_CHUNKS:
            self._waiting.put_nowait(change)

    async def _carry(self, stream: CommandStream) -> None:
        feeder = asyncio.create_task(self._feed(stream.channel))
        try:
            with contextlib.suppress(BrokenPipeError):
                async for frame in stream.frames():
                    if frame.kind == Kind.OUTPUT_END:
                        self._ssh.write_eof()
                    else:
                        is_error = frame.kind == Kind.STDERR
                        self._ssh.write(frame.payload, asyncssh.EXTENDED_DATA_STDERR if is_error else None)
                    await self._writable.wait()
        finally:
            feeder.cancel()
            stream.close(for_good=True)

    async def _feed(self, channel: HostStream) -> None:
        while True:
            if isinstance(waiting := await self._waiting.get(), bytes):
                await channel.write(waiting)
            else:
                waiting(channel)
            self._waiting.task_done()
            if self._waiting.empty():
                self._ssh.resume_reading()


class Session(_Pipe, asyncssh.SSHServerSession[bytes]):
    def __init__(
        self, begin: Callable[[Action, Invocation], Awaitable[CommandStream]], sftp_folder: str
    ) -> None:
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
        self._tell(lambda channel: channel.resize(*terminal_size(height or 24, width or 80)))

    def signal_received(self, name: str) -> None:
        if known := signal.Signals.__members__.get(f"SIG{name}"):
            self._tell(lambda channel: channel.send_signal(known.value))

    def session_started(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            stream = await self._begin(*self._request())
            await self._carry(stream)
            if stream.command.exit_code is None:
                raise ApiError("not_running", "The sandbox stopped.")
            self._ssh.exit(stream.command.exit_code)
        except ApiError as error:
            with contextlib.suppress(BrokenPipeError):
                self._ssh.write_stderr(f"sandglass: {error.message}\r\n".encode())
                self._ssh.exit(SANDGLASS_FAILED)

    def _request(self) -> tuple[Action, Invocation]:
        ssh = self._ssh
        if ssh.get_subsystem():
            return open_process, Invocation([SFTP_SERVER], cwd=self._sftp_folder, uses_tools=True)

        command = ssh.get_command() or LOGIN_SHELL
        if (kind := ssh.get_terminal_type()) is None:
            return open_command, Invocation(command)

        columns, rows, *_ = ssh.get_terminal_size()
        env = {"TERM": kind} if kind else {}
        return open_terminal, Invocation(command, env=env, terminal=(rows or 24, columns or 80))


class Forward(_Pipe, asyncssh.SSHTCPSession[bytes]):
    def __init__(self, stream: CommandStream) -> None:
        super().__init__()
        self._stream = stream

    def connection_lost(self, exc: Exception | None) -> None:
        """A client closes the channel as soon as it has sent everything, which may not have reached the service yet.

        If reading is paused then, asyncssh does not report the end of input, and may still hold some of the input.
        """
        self._writable.set()
        self._may_pause = False
        self._ssh.resume_reading()
        self._closing = asyncio.create_task(self._close_after_input(exc))

    async def _close_after_input(self, exc: Exception | None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await self._waiting.join()
                await self._stream.channel.drain()
        super().connection_lost(exc)

    def session_started(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        with contextlib.suppress(ApiError):
            await self._carry(self._stream)
        self._ssh.close()
