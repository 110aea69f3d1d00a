"""Describes, lists and rearranges a sandbox's files.

The agent resolves every path. `user` names a user in the sandbox: `~` is that user's home, and new files are theirs.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from common.errors import ApiError
from sandboxes.files.checks import audit_details, check_reading, printable_path, ready_for_writing
from sandboxes.hosts.streams import call_guest, validated
from sandboxes.models import Sandbox
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor

DEFAULT_ENTRIES = 250
MAX_ENTRIES = 2000
DEFAULT_FOLDER_MODE = 0o755


class Status(BaseModel):
    size: Annotated[int, Field(ge=0)]
    mode: Annotated[int, Field(ge=0, le=0o7777)]
    modified: Annotated[int, Field(ge=0, le=2**33)]
    uid: Annotated[int, Field(ge=0, lt=2**32)]
    gid: Annotated[int, Field(ge=0, lt=2**32)]


class Entry(Status):
    """Bytes of a name that are not UTF-8 appear as the lone surrogates U+DC80 to U+DCFF."""

    name: str = Field(description="In a recursive listing, this is the path below the listed folder.")
    kind: Literal["file", "folder", "link", "other"]
    target: str | None


class Description(Entry):
    path: str
    entries: list[Entry] = []
    count: int = Field(0, description="The number of entries directly in the folder that match `search`.")
    has_more: bool = False


def describe(
    *,
    actor: Actor,
    sandbox: Sandbox,
    path: str,
    after: str = "",
    search: str = "",
    limit: int = DEFAULT_ENTRIES,
    depth: int = 1,
    follow: bool = True,
    user: str = "",
) -> Description:
    """Lists a folder `depth` levels down. Without `follow`, a link at `path` is described itself."""
    options = {"after": after, "search": search, "limit": limit, "depth": depth, "follow": follow}
    return validated(Description, _read(actor, sandbox, "describe", path, user, **options))


def exists(*, actor: Actor, sandbox: Sandbox, path: str, user: str = "") -> bool:
    """A link that leads nowhere does not exist, as with `test -e`."""
    return _read(actor, sandbox, "exists", path, user).get("exists") is True


def find_link(*, actor: Actor, sandbox: Sandbox, path: str) -> str | None:
    """Returns the target of the symbolic link at this path, or None if there is no link."""
    try:
        return describe(actor=actor, sandbox=sandbox, path=path, limit=0, follow=False).target
    except ApiError:
        return None


def make_folder(
    *,
    actor: Actor,
    sandbox: Sandbox,
    path: str,
    mode: int = DEFAULT_FOLDER_MODE,
    user: str = "",
    key: str = "",
) -> bool:
    """Makes the folder and any missing parents. Returns False if the folder was there already."""
    sandbox = ready_for_writing(actor, sandbox, path, user=user)
    arguments = {"path": path, "mode": mode, "user": user, "key": key and ascii((key, path, user))}
    answer = call_guest(sandbox, "make_folders", arguments=arguments)
    if is_new := answer.get("is_new") is not False:
        audit(actor, "file.make_folder", sandbox, **audit_details(path, user=user))
    return is_new


def move(*, actor: Actor, sandbox: Sandbox, path: str, target: str, key: str = "") -> None:
    """A repeat with the same idempotency `key` succeeds and changes nothing."""
    arguments = {"path": path, "target": target, "key": key and ascii((key, path, target))}
    call_guest(ready_for_writing(actor, sandbox, path, target), "move", arguments=arguments)
    audit(actor, "file.move", sandbox, path=printable_path(path), target=printable_path(target))


def remove(*, actor: Actor, sandbox: Sandbox, path: str, key: str = "") -> None:
    arguments = {"path": path, "key": key and ascii((key, path))}
    call_guest(ready_for_writing(actor, sandbox, path), "remove", arguments=arguments)
    audit(actor, "file.delete", sandbox, path=printable_path(path))


def _read(
    actor: Actor, sandbox: Sandbox, operation: str, path: str, user: str, **options: Any
) -> dict[str, Any]:
    check_reading(actor, sandbox, path, user=user)
    return call_guest(sandbox, operation, run_id=None, arguments={"path": path, "user": user, **options})
