"""A connection to the server behind a preview."""

import asyncio

import h11

from common.errors import ApiError
from hypervisor.agent.frames import Kind
from hypervisor.protocol.http_relay import Peer
from sandboxes.hosts.streams import SandboxStream
from sandboxes.previews.models import Preview

# A slow reader holds this much in its guest, and a little more in the gateway.
WINDOW = 128 * 1024
# After the visitor has closed, the server gets this long to finish.
CLOSING_SECONDS = 5


class PortClosed(ApiError):
    def __init__(self, port: int) -> None:
        super().__init__("guest_error", f"Nothing in the sandbox answers at localhost:{port}.")


class GuestWire:
    def __init__(self, preview: Preview) -> None:
        self._port = preview.port
        arguments = {"host": "localhost", "port": preview.port, "half_close": False}
        self.stream = SandboxStream(preview.sandbox, "port", arguments=arguments, window=WINDOW)
        self._taken = 0

    async def read(self) -> bytes:
        """What was read before is acknowledged only now, so the server sends no faster than the visitor reads."""
        self.stream.channel.acknowledge(self._taken)
        try:
            while frame := await self.stream.receive():
                if frame.kind == Kind.STDOUT:
                    self._taken = frame.offset + len(frame.payload)
                    return frame.payload
        except ApiError as error:
            raise PortClosed(self._port) if error.code == "invalid" else error from None
        if self.stream.result and self.stream.result["state"] != "exited":
            raise ApiError("not_running", "The sandbox stopped before it had answered.")
        return b""

    async def write(self, data: bytes) -> None:
        await self.stream.channel.write(data)

    def end(self) -> None:
        self.stream.end_input()
        asyncio.get_running_loop().call_later(CLOSING_SECONDS, self.close)

    def close(self) -> None:
        self.stream.close(for_good=True)


class GuestServer(Peer[GuestWire]):
    def __init__(self, preview: Preview) -> None:
        super().__init__(h11.CLIENT, GuestWire(preview))
        self._place = (preview.id, preview.sandbox.run_id)

    def still_serves(self, preview: Preview) -> bool:
        return self._place == (preview.id, preview.sandbox.run_id) and not self.wire.stream.channel.is_over
