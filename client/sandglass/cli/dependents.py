"""Tells a person what goes with a token when it is revoked."""

import sys

from sandglass.cli.display import confirm
from sandglass.schemas import Token


def dependents_of(token: Token) -> str:
    """Like "the token ci, 2 open invitations". It is empty when there are none."""
    made = token.raw["dependents"]
    parts = [f"the token {name}" for name in made["tokens"]]
    parts += [f"the SSH key {name}" for name in made["ssh_keys"]]
    if count := made["invitations"]:
        parts.append(f"{count} open invitation{'s' * (count > 1)}")
    return ", ".join(parts)


def confirm_dependents(token: Token, question: str, *, yes: bool) -> None:
    """It asks only at a terminal, since a script that revokes a token must never be held up."""
    if (dependents := dependents_of(token)) and sys.stdin and sys.stdin.isatty():
        confirm(f"What {token.name} made goes with it: {dependents}. {question}", yes=yes)
