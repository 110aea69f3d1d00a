"""The streams of commands, which keep a command's row up to date."""

import asyncio
import contextlib
from collections import deque
from datetime import timedelta
from typing import Any

from django.utils import timezone

from common.errors import ApiError
from common.threads import in_thread
from hypervisor.agent.frames import TERMINAL_WINDOW, WINDOW, Frame, Kind
from hypervisor.protocol.messages import CommandReport
from sandboxes.commands.forced_ends import confirm
from sandboxes.commands.models import Command
from sandboxes.commands.outcomes import record_outcome
from sandboxes.commands.registration import Registered
from sandboxes.commands.schemas import CommandSchema
from sandboxes.hosts.streams import SandboxStream
from sandboxes.models import Sandbox
from workspaces.auth.actors import Actor

# Most commands end sooner than this, and then need no statement to confirm them.
CONFIRM_AFTER_SECONDS = 1

_confirming: set[asyncio.Task[None]] = set()


class CommandStream(SandboxStream):
    """A stream that ends with an outcome, which `command` then holds."""

    command: Command

    def describe(self) -> dict[str, Any]:
        return {"command": CommandSchema.of(self.command).model_dump(mode="json")}


class UnlistedStream(CommandStream):
    """A terminal, a connection or a helper program. Clients see it as a command, but it has no row."""

    def __init__(self, actor: Actor, sandbox: Sandbox, operation: str, line: str, **options: Any) -> None:
        super().__init__(sandbox, operation, **options)
        self.command = Command(id=self.spec.id, sandbox=sandbox, line=line, creator_email=actor.user.email)

    async def on_end(self, result: dict[str, Any]) -> None:
        report, command = CommandReport.model_validate(result), self.command
        command.state, command.exit_code = report.state, report.exit_code
        command.output_bytes, command.ended_at = report.output_bytes, timezone.now()
        command.started_at = command.ended_at - timedelta(seconds=report.seconds)


class _ListedStream(CommandStream):
    # A listed command belongs to its sandbox, and outlasts the access of whoever is attached.
    ends_with_access = False

    async def on_end(self, result: dict[str, Any]) -> None:
        """The end is recorded first, so that a client that is told of it also finds it in the API."""
        self.close(for_good=True)
        await in_thread(record_outcome, self.command, CommandReport.model_validate(result))


class ForegroundStream(_ListedStream):
    def __init__(self, registered: Registered, *, offset: int, window: int) -> None:
        self.command, spec, _ = self._registered = registered
        window = TERMINAL_WINDOW if spec.terminal else window
        place: dict[str, Any] = {
            "id": spec.id,
            "run_id": self.command.run_id,
            "offset": offset,
            "window": window,
        }
        super().__init__(self.command.sandbox, "command", command=spec, **place)
        self._confirmation: asyncio.TimerHandle | None = None
        if spec.private and spec.queued:
            # Such a stream opens only when the command's turn comes.
            self._opening_seconds = None

    async def connect(self) -> None:
        try:
            await super().connect()
        except ApiError as error:
            await in_thread(self._registered.undo, error)
            raise

    async def opened(self) -> None:
        if self._opening_seconds is None:
            await self._open_or_undo()
        else:
            self.outlast_reader(self._open_or_undo())
            await self.settled()

    async def on_end(self, result: dict[str, Any]) -> None:
        await super().on_end(result)
        if self._confirmation and self.command.is_finished:
            self._confirmation.cancel()

    async def _open_or_undo(self) -> None:
        try:
            await super().opened()
        except ApiError as error:
            await in_thread(self._registered.undo, error)
            raise

        if self.command.request_digest:
            seconds = CONFIRM_AFTER_SECONDS if self._registered.is_new else 0
            self._confirmation = asyncio.get_running_loop().call_later(seconds, _confirm_soon, self.command)


class LogStream(_ListedStream):
    """Reads a listed command's output. For a command so old that its host has deleted that, it reports a gap."""

    def __init__(
        self, command: Command, *, offset: int = 0, follow: bool = True, window: int = WINDOW
    ) -> None:
        if command.is_over_ssh:
            raise ApiError("not_found", "That command ran over SSH, and what passes over SSH is not kept.")
        super().__init__(command.sandbox, "log", id=command.id, offset=offset, follow=follow, window=window)
        self.command = command
        self._stand_in: deque[Frame] | None = None

    async def opened(self) -> None:
        try:
            await super().opened()
        except ApiError as error:
            if error.code != "not_found" or not self.command.is_finished:
                raise
            end, offset = self.command.output_bytes or 0, self.spec.offset
            self.start = min(offset, end) if offset >= 0 else max(end + offset, 0)
            self._stand_in = deque([Frame(Kind.GAP, b"", end)] if self.start < end else [])

    async def receive(self) -> Frame | None:
        if self._stand_in is None:
            return await super().receive()
        return self._stand_in.popleft() if self._stand_in else None


def _confirm_soon(command: Command) -> None:
    async def try_to_confirm() -> None:
        with contextlib.suppress(ApiError):
            await in_thread(confirm, command)

    _confirming.add(task := asyncio.create_task(try_to_confirm()))
    task.add_done_callback(_confirming.discard)
