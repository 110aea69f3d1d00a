"""Serves a command's log to one reader, no faster than that reader acknowledges it."""

import asyncio
import json

from hypervisor.agent.frames import Frame, Kind
from hypervisor.commands.command import STREAMS, Command
from hypervisor.commands.log import Cursor
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import StreamSpec
from hypervisor.streams.attachment import Attachment

_KINDS = {number: kind for kind, number in STREAMS.items()}
# A window may hold millions of tiny chunks. After this many, other sandboxes get their turn.
_CHUNKS_PER_TURN = 128


class LogReader:
    def __init__(self, attachment: Attachment, command: Command, spec: StreamSpec) -> None:
        """The reader that started the command is its foreground client."""
        self._attachment = attachment
        self._command = command
        self._window = spec.window
        self._foreground = command.foreground if spec.command else None
        end = command.log.end
        self._end = None if spec.follow else end
        self._acknowledged = min(spec.offset, end) if spec.offset >= 0 else max(end + spec.offset, 0)
        self._cursor = Cursor(command.log, self._acknowledged)
        self._awaits_turn = False
        self._has_ended = False

    def start(self) -> None:
        facts = {"output": self._command.log.end, "input": 0}
        self._attachment.send(Kind.OPENED, self._acknowledged, json.dumps(facts).encode())
        self._command.watchers.add(self._pump)
        if self._foreground:
            self._foreground.join(self._acknowledged)
        self._attachment.serve_with(self)
        self._pump()

    def on_frame(self, frame: Frame) -> None:
        if frame.kind == Kind.OUTPUT_ACK:
            self._acknowledged = max(self._acknowledged, min(frame.offset, self._cursor.offset))
            if self._foreground:
                self._foreground.acknowledge(self._acknowledged)
            self._pump()
        elif not self._command.running:
            # A client that resumes a command sends its input again, even if the command has ended meanwhile.
            pass
        elif not self._foreground:
            raise HostError("Only the client that started a command can write to it.", code="forbidden")
        elif frame.kind == Kind.SIGNAL:
            self._command.send_signal(frame.offset)
        else:
            self._foreground.pass_on(frame)

    def close(self, *, for_good: bool) -> None:
        self._has_ended = True
        self._command.watchers.discard(self._pump)
        if self._foreground:
            self._foreground.leave(for_good=for_good)

    def _pump(self) -> None:
        if self._has_ended or self._awaits_turn:
            return
        if self._foreground:
            self._attachment.acknowledge_input(self._foreground.input_delivered)

        end = self._command.log.end if self._end is None else self._end
        try:
            for _ in range(_CHUNKS_PER_TURN):
                if self._cursor.offset >= min(end, self._acknowledged + self._window):
                    break
                self._send_next()
            else:
                self._awaits_turn = True
                asyncio.get_running_loop().call_soon(self._take_turn)
        except OSError:
            self._attachment.fail(HostError("The command's output has been deleted.", code="not_found"))
            return

        if self._cursor.offset >= end and (self._end is not None or not self._command.running):
            self._has_ended = True
            self._attachment.send(Kind.EXIT, end, self._command.report().model_dump_json().encode())

    def _take_turn(self) -> None:
        self._awaits_turn = False
        self._pump()

    def _send_next(self) -> None:
        wanted = self._cursor.offset
        chunk = self._cursor.read()
        if (resumed := chunk.offset if chunk else self._cursor.offset) > wanted:
            self._acknowledged += resumed - wanted
            self._attachment.send(Kind.GAP, resumed)
        if chunk:
            self._attachment.send(_KINDS[chunk.stream], chunk.offset, chunk.data)
