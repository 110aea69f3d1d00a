"""A step: one instruction that changes files, with its variables expanded, as a sandbox is asked to carry it out."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hypervisor.protocol.messages import Layer
from sandboxes.builds.trees import FileTree
from sandboxes.images.job_requests import key_of


class Read(NamedTuple):
    """What a step reads: some paths of a context, or of the layers of another stage or image."""

    source: FileTree | list[Layer]
    patterns: list[str]

    @property
    def fingerprint(self) -> str:
        if isinstance(self.source, FileTree):
            return self.source.fingerprint(self.patterns)
        return key_of(*(layer.digest for layer in self.source))


@dataclass
class Step:
    # Such as "Line 7".
    place: str
    title: str
    # What `hypervisor/agent/build.py` takes, but each `source` in it is a position in `reads`.
    action: dict[str, Any]
    reads: list[Read] = field(default_factory=list)
    # False for a download without a checksum, whose content may have changed.
    is_cacheable: bool = True

    def key_after(self, layers: list[Layer]) -> str:
        return key_of(
            [layer.digest for layer in layers], self.action, [read.fingerprint for read in self.reads]
        )
