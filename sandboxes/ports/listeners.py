"""The ports on which a sandbox's programs listen."""

from pydantic import BaseModel, Field

from common.names import printable
from hypervisor.protocol.messages import GIT_PORT
from sandboxes.hosts.streams import call_guest, validated
from sandboxes.models import Sandbox, State


class Listener(BaseModel):
    port: int = Field(ge=1, le=65535)
    address: str = Field(max_length=60)
    program: str = Field(max_length=60)


class _Answer(BaseModel):
    listeners: list[Listener] = Field(max_length=200)


def listeners_of(sandbox: Sandbox) -> dict[int, Listener]:
    """Asking does not keep a sandbox from being idle."""
    if sandbox.state != State.RUNNING:
        return {}
    found = validated(_Answer, call_guest(sandbox, "listeners")).listeners
    return {
        each.port: Listener(port=each.port, address=printable(each.address), program=printable(each.program))
        for each in reversed(found)
        if each.port != GIT_PORT
    }
