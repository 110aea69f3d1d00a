"""Describes a token's dependents: the tokens, SSH keys and invitations that are revoked with it."""

import sys

from sandglass.cli.display import confirm
from sandglass.schemas import Token


def dependents_of(token: Token) -> str:
    """Returns text like "the token ci, 2 open invitations", or nothing if there are no dependents."""
    dependents = token.raw["dependents"]
    parts = [f"the token {name}" for name in dependents["tokens"]]
    parts += [f"the SSH key {name}" for name in dependents["ssh_keys"]]
    if count := dependents["invitations"]:
        parts.append(f"{count} open invitation{'s' * (count > 1)}")
    return ", ".join(parts)


def confirm_dependents(token: Token, question: str, *, yes: bool) -> None:
    """Asks only at a terminal, since a script that revokes a token must never be blocked."""
    if (dependents := dependents_of(token)) and sys.stdin and sys.stdin.isatty():
        confirm(f"Revoking {token.name} also revokes what it created: {dependents}. {question}", yes=yes)
