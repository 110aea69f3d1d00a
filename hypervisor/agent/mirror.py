"""A colleague's view of a terminal. It is a stream of its own, so a slow colleague never holds the terminal up."""

import json
import os

from .errors import RequestError
from .frames import OUTPUT_KINDS, Kind
from .pipes import PipeWriter
from .stream import Request, Source, Stream
from .terminal import Terminal

MAX_BEHIND_BYTES = 4 * 2**20


class Mirror(Source):
    def __init__(self, stream: Stream, request: Request, shown: Stream) -> None:
        if not isinstance(shown.source, Terminal) or not shown.source.is_open:
            raise RequestError("That terminal has ended.", "not_found")
        self._stream, self._shown, self._terminal = stream, shown, shown.source

        self._writer = None
        if request["may_type"]:
            keyboard = self._terminal.open_keyboard()
            self._writer = PipeWriter(stream.input, keyboard, lambda: os.close(keyboard))
        stream.begin()
        self._show_size(*self._terminal.size)
        stream.output.add(Kind.STDOUT, shown.output.kept())
        shown.output.copies.add(self._copy)
        self._terminal.on_resize.add(self._show_size)

    def hang_up(self) -> None:
        self._leave()
        self._stream.finish({"state": "exited", "exit_code": 0, "seconds": 0})

    def _show_size(self, rows: int, columns: int) -> None:
        """This is xterm's sequence for resizing a window. Being a part of the output, it applies at the right byte."""
        self._stream.output.add(Kind.STDOUT, b"\x1b[8;%d;%dt" % (rows, columns))

    def _copy(self, kind: Kind, payload: bytes) -> None:
        if kind == Kind.EXIT:
            self._leave()
            self._stream.finish(json.loads(payload))
        elif self._stream.output.kept_bytes > MAX_BEHIND_BYTES:
            self._leave()
            self._stream.fail(RequestError("This view fell too far behind the terminal.", "rate_limited"))
        elif kind in OUTPUT_KINDS:
            self._stream.output.add(kind, payload)

    def _leave(self) -> None:
        self._shown.output.copies.discard(self._copy)
        self._terminal.on_resize.discard(self._show_size)
        if self._writer:
            self._writer.close()
