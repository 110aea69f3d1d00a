"""What every file action checks and records."""

from typing import Any

from common.errors import ApiError
from common.names import printable
from sandboxes.lifecycle.actions import ready_for_use
from sandboxes.models import Sandbox, State
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability

MAX_PATH_CHARACTERS = 4096
MAX_USER_CHARACTERS = 256
MAX_FILES_AT_ONCE = 1000


def check_reading(actor: Actor, sandbox: Sandbox, *paths: str, user: str = "") -> None:
    """Reading also works on a stopped sandbox, and without credit."""
    actor.require(Ability.SEE_SANDBOXES)
    if sandbox.is_gone or sandbox.state == State.DELETING:
        raise ApiError("not_found", f"The sandbox {sandbox} is {sandbox.state}, and its files are gone.")
    if not 0 < len(paths) <= MAX_FILES_AT_ONCE:
        raise ApiError("invalid", f"Give 1 to {MAX_FILES_AT_ONCE:,} files at a time.")
    if any(len(path) > MAX_PATH_CHARACTERS or "\0" in path for path in paths):
        raise ApiError("invalid", f"A path has at most {MAX_PATH_CHARACTERS:,} characters, and no NUL.")
    if not all(map(_is_encodable, paths)):
        raise ApiError("invalid", "A path has half of a surrogate pair, which is not a character.")
    if len(user) > MAX_USER_CHARACTERS:
        raise ApiError(
            "invalid", f"A user's name has at most {MAX_USER_CHARACTERS} characters.", field="user"
        )


def ready_for_writing(actor: Actor, sandbox: Sandbox, *paths: str, user: str = "") -> Sandbox:
    check_reading(actor, sandbox, *paths, user=user)
    return ready_for_use(actor, sandbox)


def printable_path(path: str) -> str:
    return printable(path, "\ufffd")


def audit_details(path: str, *others: str, user: str = "") -> dict[str, Any]:
    optional = {"others": list(map(printable_path, others)), "user": printable_path(user)}
    return {"path": printable_path(path)} | {name: value for name, value in optional.items() if value}


def _is_encodable(path: str) -> bool:
    try:
        path.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return False
    return True
