"""What the host's kernel says about its processor."""

import functools
import re
from pathlib import Path

# A guest reads these fields once at boot, and chooses its instructions and mitigations by them.
_SEEN_BY_GUESTS = ("vendor_id", "cpu family", "model", "model name", "stepping", "microcode", "flags", "bugs")
# The flags of instructions that programs use. Most others come and go with the kernel's version and its mitigations.
_INSTRUCTIONS = re.compile(
    r"sse|ssse|avx|amx|fma|f16c|bmi|v?aes|v?pclmul|sha_ni|gfni|adx|abm|popcnt|movbe|rdrand|rdseed|xsave|fsgsbase|rtm"
)


@functools.cache
def processor_facts() -> dict[str, str]:
    first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    fields = (line.partition(":") for line in first_core.splitlines())
    return {name.strip(): value.strip() for name, _, value in fields}


def processor_identity() -> list[str]:
    return [processor_facts().get(name, "") for name in _SEEN_BY_GUESTS]


def processor_features() -> set[str]:
    """A running program has chosen its instructions by these, so it cannot move to a processor that lacks one."""
    facts = processor_facts()
    return {facts.get("vendor_id", ""), *filter(_INSTRUCTIONS.match, facts.get("flags", "").split())}
