"""The agent's source. Backends give it to each guest at boot, so a new guest's agent always matches the daemon."""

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
