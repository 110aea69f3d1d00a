"""Masks the secrets in a command's text, before the text is quoted, truncated, stored or shown."""

import os
import shlex
from collections.abc import Mapping

from hypervisor.agent.masks import Mask, secrets_in

SHOWN_CHARACTERS = 4000


def masked(text: str, variables: Mapping[str, str]) -> str:
    """Replaces a variable's value with its name, and a token with its prefix. Invalid UTF-8 becomes U+FFFD."""
    data = os.fsencode(text)
    return _mask_for(data, variables, len(data)).finish(data).decode(errors="replace")


def shown_line(command: str | list[str], variables: Mapping[str, str]) -> str:
    """Formats a shell line or an argv as a person would type it, with its secrets masked."""
    # No argument contains a NUL, so joining them with NULs lets one pass mask them all.
    text = command if isinstance(command, str) else "\0".join(command)
    data, beginning = os.fsencode(text), os.fsencode(text[:SHOWN_CHARACTERS])
    mask = _mask_for(data, variables, len(beginning))

    # If the line is truncated in the middle of a secret, the mask drops that part of the secret.
    is_cut = len(beginning) < len(data)
    line = (mask.feed(beginning) if is_cut else mask.finish(data)).decode(errors="replace")
    line = line if isinstance(command, str) else shlex.join(line.split("\0"))
    return f"{line[:SHOWN_CHARACTERS]}…" if is_cut or len(line) > SHOWN_CHARACTERS else line


def _mask_for(data: bytes, variables: Mapping[str, str], most_bytes: int) -> Mask:
    """Builds a mask of only the secrets that begin within `most_bytes`, since most commands contain none."""
    secrets = secrets_in(variables).items()
    return Mask({s: shown for s, shown in secrets if data.find(s, 0, most_bytes + len(s)) >= 0})
