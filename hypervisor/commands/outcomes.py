"""How a process or a connection ended, as its guest tells it."""

import math
from collections.abc import Callable
from typing import NamedTuple
from uuid import UUID

from hypervisor.agent.frames import LAST_KINDS, Frame, Kind, ProtocolError
from hypervisor.machines.link import Link, parse_json_object
from hypervisor.protocol.messages import CommandState


class Outcome(NamedTuple):
    state: CommandState
    exit_code: int | None = None
    # This is the guest's measure, which is shorter than the host's if the daemon was down at the end.
    seconds: float = math.inf
    output_bytes: int = 0


INTERRUPTED = Outcome("interrupted")


def outcome_in(frame: Frame) -> Outcome:
    if frame.kind == Kind.ERROR:
        return INTERRUPTED

    told = parse_json_object(frame.payload)
    seconds = value if isinstance(value := told.get("seconds"), float) and value >= 0 else math.inf
    output_bytes = count if isinstance(count := told.get("output_bytes"), int) and 0 <= count < 2**63 else 0
    match told:
        case {"state": "interrupted"}:
            return Outcome("interrupted", None, seconds, output_bytes)
        case {"state": "timed_out"}:
            return Outcome("timed_out", 124, seconds, output_bytes)
        case {"state": "exited" | "killed" as state, "exit_code": int(code)} if 0 <= code <= 255:
            return Outcome(state, int(code), seconds, output_bytes)
    raise ProtocolError("an outcome that makes no sense")


def await_outcome(link: Link, stream_id: UUID, on_outcome: Callable[[Outcome], None]) -> None:
    """Learns the end of a stream whose output goes straight to its client, who may have left by then."""

    def on_frame(frame: Frame) -> None:
        if frame.kind in LAST_KINDS:
            channel.forget()
            on_outcome(outcome_in(frame))

    channel = link.open({"operation": "wait", "id": stream_id.hex}, on_frame)
