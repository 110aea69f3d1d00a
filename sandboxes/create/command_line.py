"""Writes the options of a new sandbox as the CLI command that would create it."""

import shlex
from collections.abc import Mapping
from typing import Any

# Every other option's flag is its name.
_FLAGS = {
    "disk_gib": "--disk",
    "labels": "--label",
    "mounts": "--mount",
    "secrets": "--secret",
    "snapshot": "--from",
    "wait_for_drives": "--wait",
}


def command_line(options: Mapping[str, Any]) -> str:
    """A variable appears by name alone, which makes the CLI take its value from the shell."""
    options = {**options, "env": list(options.get("env", []))}
    if options.get("network") == "allow":
        del options["network"]

    words = ["sandglass", "sandboxes", "create"]
    for name, value in options.items():
        words += _words(_FLAGS.get(name, f"--{name.replace('_', '-')}"), value)
    return shlex.join(words)


def _words(flag: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag] if value else []
    if isinstance(value, dict):
        value = [f"{key}={each}" for key, each in value.items()]
    if isinstance(value, list):
        return [word for each in value for word in (flag, each)]
    # The API reads a bare number as seconds, but the CLI asks for the unit.
    is_bare_duration = flag in ("--ttl", "--idle-stop", "--wait") and value.replace(".", "").isdigit()
    return [flag, f"{value}s" if is_bare_duration else value]
