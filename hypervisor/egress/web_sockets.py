"""Scrubs what a server sends on a WebSocket. Nothing is held back beyond the end of a message."""

from collections.abc import Awaitable, Callable

from websockets.exceptions import WebSocketException
from websockets.frames import CTRL_OPCODES, Frame
from websockets.streams import StreamReader

from hypervisor.egress.scrubbing import Scrubber, Uncheckable
from hypervisor.protocol.wires import Wire

MAX_FRAME_BYTES = 32 * 2**20


async def copy_scrubbed(read: Callable[[], Awaitable[bytes]], sink: Wire, scrubber: Scrubber) -> None:
    received = StreamReader()
    while frame := await _next_frame(read, received):
        if frame.opcode in CTRL_OPCODES:
            data = scrubber.scrub(bytes(frame.data))
        else:
            data = scrubber.feed(bytes(frame.data)) + (scrubber.finish() if frame.fin else b"")
        await sink.write(Frame(frame.opcode, data, frame.fin).serialize(mask=False))
    sink.end()


async def _next_frame(read: Callable[[], Awaitable[bytes]], received: StreamReader) -> Frame | None:
    parser = Frame.parse(received.read_exact, mask=False, max_size=MAX_FRAME_BYTES)
    while True:
        try:
            next(parser)
        except StopIteration as parsed:
            return parsed.value
        except WebSocketException:
            raise Uncheckable(
                "The server sent a WebSocket frame that is too large, or is not valid."
            ) from None
        if not (data := await read()):
            return None
        received.feed_data(data)
