"""What the host's kernel says about its processor."""

import functools
from pathlib import Path

# A guest reads these fields once at boot, and chooses its instructions and mitigations by them.
_SEEN_BY_GUESTS = ("vendor_id", "cpu family", "model", "model name", "stepping", "microcode", "flags", "bugs")


@functools.cache
def processor_facts() -> dict[str, str]:
    first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    fields = (line.partition(":") for line in first_core.splitlines())
    return {name.strip(): value.strip() for name, _, value in fields}


def processor_identity() -> list[str]:
    return [processor_facts().get(name, "") for name in _SEEN_BY_GUESTS]
