"""Serves one portal's multiplexed connection, and opens the stream that each of its channels asks for."""

import asyncio
import json
import logging
import signal

from hypervisor.agent.frames import FOR_GOOD, Frame, Kind
from hypervisor.commands.outcomes import Outcome
from hypervisor.daemon.host import Host
from hypervisor.protocol.connection import FrameConnection
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.logs import REQUEST_ID
from hypervisor.protocol.messages import CommandReport, StreamSpec
from hypervisor.streams.attachment import Attachment
from hypervisor.streams.log_reader import LogReader

logger = logging.getLogger(__name__)

REPLAY_BYTES = 512 * 1024


class PortalConnection(FrameConnection):
    def __init__(self, host: Host) -> None:
        super().__init__()
        self._host = host
        self._attachments: dict[bytes, Attachment] = {}
        self._opening: dict[bytes, asyncio.Task[None]] = {}

    def on_frame(self, frame: Frame) -> None:
        if frame.kind == Kind.OPEN:
            self._attachments[frame.channel] = attachment = Attachment(frame.channel, self.send)
            self._opening[frame.channel] = task = asyncio.create_task(self._open(attachment, frame.payload))
            task.add_done_callback(lambda _: self._opening.pop(frame.channel))
        elif frame.kind == Kind.CLOSE:
            self._close(frame.channel, for_good=frame.offset == FOR_GOOD)
        elif known := self._attachments.get(frame.channel):
            known.on_frame(frame)

    def on_close(self) -> None:
        for channel in list(self._attachments):
            self._close(channel, for_good=False)

    def _close(self, channel: bytes, *, for_good: bool) -> None:
        if task := self._opening.get(channel):
            task.cancel()
        if attachment := self._attachments.pop(channel, None):
            attachment.close(for_good=for_good)

    async def _open(self, attachment: Attachment, payload: bytes) -> None:
        try:
            line, _, data = payload.partition(b"\n")
            # Python's JSON parser, unlike pydantic's, keeps the surrogates that stand for bytes which are not UTF-8.
            spec = StreamSpec.model_validate(json.loads(line))
            REQUEST_ID.set(spec.request_id)
            await _open_stream(self._host, attachment, spec, data)
        except HostError as error:
            attachment.fail(error)
        except OSError as error:
            logger.error("A stream could not be opened: %s", error)
            attachment.fail(HostError(f"The host failed: {error.strerror}."))
        except Exception:
            logger.exception("A stream could not be opened")
            attachment.fail(HostError("The host failed. Its log says why."))


async def _open_stream(host: Host, attachment: Attachment, spec: StreamSpec, data: bytes) -> None:
    if spec.operation == "log":
        LogReader(attachment, host.command(spec.sandbox_id, spec.id), spec).start()
    elif spec.operation == "command":
        await _open_command(host, attachment, spec)
    elif spec.operation == "terminal":
        await _open_terminal(host, attachment, spec)
    elif spec.operation == "git_requests":
        while True:
            attachment.send(Kind.GIT_REQUEST, 0, (await host.git_requests.take()).model_dump_json().encode())
    else:
        run = host.run(spec.run_id) if spec.run_id else await host.run_with_files(spec.sandbox_id)
        request = (
            spec.command.for_agent() if spec.command else {"operation": spec.operation, **spec.arguments}
        )
        run.relays.add(await run.link(), attachment, spec, request, data)


async def _open_command(host: Host, attachment: Attachment, spec: StreamSpec) -> None:
    """Starts a listed command, or finds the one that an earlier request started, and attaches as its client."""
    assert spec.command
    if not spec.command.private:
        command = await host.start_command(spec.sandbox_id, spec.run_id, spec.command)
        if not attachment.is_closed:
            LogReader(attachment, command, spec).start()
        return

    run = host.run(spec.run_id)
    command = await run.start_command(spec.command)
    try:
        await command.wait_until(lambda: not command.queued)
        if command.running:
            # The sandbox may have been paused and resumed meanwhile.
            run = next(iter(host.runs.live(spec.sandbox_id)), run)
            link = await run.link()
            run.relays.add(link, attachment, spec, spec.command.for_agent() | {"is_recorded": True})
            command.follow(link)
        else:
            _end_at_once(attachment, command.report())
    except BaseException:
        command.finish(Outcome("killed", 128 + signal.SIGHUP))
        raise


async def _open_terminal(host: Host, attachment: Attachment, spec: StreamSpec) -> None:
    """With a `command`, this opens the terminal unless it exists. Without one, it only attaches."""
    run = host.run(spec.run_id) if spec.command else host.run_with_terminals(spec.sandbox_id)
    if run.pause:
        raise HostError("The sandbox is paused. The terminal goes on once it resumes.", code="unavailable")
    if not spec.command and run.ended:
        ended = run.terminals.report(spec.id).model_dump()
        _end_at_once(attachment, CommandReport(**ended, output_bytes=0, first_offset=0))
        return

    link = await run.link()
    if not (spec.command and run.terminals.add(spec.id, spec.owner)):
        run.relays.add(link, attachment, spec, {"operation": "attach"})
        run.terminals.note_attached(spec.id)
        return

    options = {"is_recorded": True, "replay_bytes": REPLAY_BYTES if spec.grace_seconds else 0}
    try:
        run.relays.add(link, attachment, spec, spec.command.for_agent() | options)
    except HostError:
        run.terminals.finish(spec.id)
        raise
    run.terminals.follow(link, spec.id)


def _end_at_once(attachment: Attachment, report: CommandReport) -> None:
    attachment.send(Kind.OPENED, 0, b'{"output": 0, "input": 0}')
    attachment.send(Kind.EXIT, 0, report.model_dump_json().encode())
    attachment.close(for_good=True)
