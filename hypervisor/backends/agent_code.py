"""The agent's source, which backends hand to each guest, so that it is always the daemon's own version."""

import functools
import hashlib
from pathlib import Path

import hypervisor.agent


@functools.cache
def sources() -> dict[str, bytes]:
    return {
        path.name: path.read_bytes() for path in sorted(Path(hypervisor.agent.__file__).parent.glob("*.py"))
    }


@functools.cache
def digest() -> str:
    return hashlib.sha256(b"".join(sources().values())).hexdigest()[:12]
