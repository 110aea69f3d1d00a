"""The streams that portals have open to one run's guest."""

from typing import Any

from hypervisor.agent.frames import MAX_STREAMS
from hypervisor.commands.history import CommandHistory
from hypervisor.machines.link import Link
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.messages import StreamSpec
from hypervisor.runs.activity import Activity
from hypervisor.runs.mounted_disks import Disks
from hypervisor.streams.attachment import Attachment
from hypervisor.streams.relay import Relay

# Anyone who may see a sandbox can watch it and list its ports, and Sandglass itself sends notices. None of that is use.
_NOT_USE = ("watch", "listeners", "notice")


class Relays:
    def __init__(self, history: CommandHistory, disks: Disks, activity: Activity) -> None:
        self._history, self._disks, self._activity = history, disks, activity
        self._open: set[Relay] = set()

    def move_to(self, disks: Disks, activity: Activity) -> None:
        """Open streams wait through a pause, and go on in the next run."""
        self._disks, self._activity = disks, activity

    @property
    def keep_awake(self) -> bool:
        return any(relay.keeps_awake for relay in self._open)

    def add(
        self, link: Link, attachment: Attachment, spec: StreamSpec, request: dict[str, Any], data: bytes = b""
    ) -> None:
        """Joins a portal's channel to a stream in the guest."""
        if attachment.is_closed:
            raise HostError("The stream was closed before it opened.")
        if len(self._open) + len(self._history.running) >= MAX_STREAMS:
            message = f"A sandbox has at most {MAX_STREAMS:,} streams open at once. Close one, and try again."
            raise HostError(message, code="rate_limited")

        relay = Relay(attachment, spec)
        relay.start(link, request, data)
        self._open.add(relay)
        relay.on_close = self._on_closed
        if spec.flushes_disks or spec.operation in ("upload", "finish_upload"):
            relay.before_exit = lambda: self._disks.confirm_writes(flushes=spec.flushes_disks)
        if spec.operation not in _NOT_USE:
            relay.on_activity = self._note_use
        relay.on_activity()
        attachment.serve_with(relay)

    def _note_use(self) -> None:
        self._activity.note_use()

    def _on_closed(self, relay: Relay) -> None:
        self._open.discard(relay)
        if relay.is_session:
            self._activity.keep_awake()
