"""A sandbox's files. Reading works while it is stopped and without credit; changing needs it to run.

The agent gives a path its meaning. `user` is the user of the sandbox whose home `~` is, and who owns what is new.
"""

import posixpath
from collections.abc import Iterator
from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import StreamingHttpResponse
from pydantic import BaseModel, Field, ValidationError

from common.errors import ApiError
from common.names import printable
from sandboxes.access import ending_with_access
from sandboxes.hosts.client import call_host
from sandboxes.lifecycle.actions import ready_for_use
from sandboxes.models import Sandbox, State
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.auth.roles import Ability
from workspaces.web.downloads import attachment

MAX_PATH_CHARACTERS = 4096
MAX_ENTRIES = 250
MAX_USER_CHARACTERS = 256
DEFAULT_MODE = 0o644


class Entry(BaseModel):
    """Bytes of a name that are not UTF-8 appear as the lone surrogates U+DC80 to U+DCFF."""

    name: str
    kind: Literal["file", "folder", "link", "other"]
    size: Annotated[int, Field(ge=0)]
    mode: Annotated[int, Field(ge=0, le=0o7777)]
    modified: Annotated[int, Field(ge=0, le=2**33)]
    target: str | None


class Description(Entry):
    path: str
    entries: list[Entry] = []
    count: int = 0
    has_more: bool = False


def describe(
    *,
    actor: Actor,
    sandbox: Sandbox,
    path: str,
    after: str = "",
    search: str = "",
    limit: int = MAX_ENTRIES,
    user: str = "",
) -> Description:
    _check(actor, sandbox, path, user)
    try:
        return Description.model_validate(
            _ask(sandbox, "describe", path=path, after=after, search=search, limit=limit, user=user)
        )
    except ValidationError:
        raise ApiError("guest_error", "The sandbox gave an answer that makes no sense.") from None


def download(*, actor: Actor, sandbox: Sandbox, path: str, user: str = "") -> StreamingHttpResponse:
    """A file as itself, and a folder as a tar archive."""
    chunks, is_folder = read(actor=actor, sandbox=sandbox, path=path, user=user)
    name = posixpath.basename(posixpath.normpath(posixpath.join("/workspace", path))) or "root"
    return ending_with_access(
        attachment(chunks, name=f"{sandbox}-{name}.tar" if is_folder else name), sandbox
    )


def read(
    *, actor: Actor, sandbox: Sandbox, path: str, user: str = "", is_viewing: bool = False
) -> tuple[Iterator[bytes], bool]:
    _check(actor, sandbox, path, user)
    with call_host(sandbox.host) as host:
        download_id, is_folder = host.begin_download(sandbox.id, path, user)
    audit(actor, "file.view" if is_viewing else "file.download", sandbox, **_details(path, user))
    return chunks_of(sandbox, download_id), is_folder


def write_piece(
    *, actor: Actor, sandbox: Sandbox, path: str, upload: UUID, offset: int, data: bytes, user: str = ""
) -> None:
    _check(actor, sandbox, path, user)
    sandbox = ready_for_use(actor, sandbox)
    with call_host(sandbox.host) as host:
        host.write_chunk(sandbox.id, upload, path=path, offset=offset, data=data, user=user)


def finish_upload(
    *,
    actor: Actor,
    sandbox: Sandbox,
    path: str,
    upload: UUID,
    size: int,
    mode: int = 0,
    default_mode: int = DEFAULT_MODE,
    replaces: str = "",
    user: str = "",
) -> None:
    """Only now does the file change. `replaces` is the SHA-256 that it must still have."""
    wanted = {
        "upload": upload.hex,
        "size": size,
        "mode": mode,
        "default_mode": default_mode,
        "replaces": replaces,
    }
    _change(actor, sandbox, "finish_upload", path, user=user, key=upload.hex + ascii(path), **wanted)
    audit(actor, "file.upload", sandbox, size=size, **_details(path, user))


def unpack_upload(
    *, actor: Actor, sandbox: Sandbox, path: str, upload: UUID, size: int, user: str = ""
) -> bool:
    """Unpacks a tar archive into a folder for a few seconds, and returns whether there is more to do."""
    _check(actor, sandbox, path, user)
    sandbox = ready_for_use(actor, sandbox)
    # First, since an archive that fails halfway has changed files too.
    audit(actor, "file.upload", sandbox, size=size, **_details(path, user))
    wanted = {"upload": upload.hex, "size": size, "key": upload.hex + ascii(path)}
    return _ask(sandbox, "unpack_upload", path=path, user=user, **wanted) == {"has_more": True}


def move(*, actor: Actor, sandbox: Sandbox, path: str, target: str, key: str = "") -> None:
    """The same `key` again changes nothing, and succeeds."""
    _check(actor, sandbox, target)
    _change(actor, sandbox, "move", path, target=target, key=key and ascii((key, path, target)))
    audit(actor, "file.move", sandbox, path=shown(path), target=shown(target))


def remove(*, actor: Actor, sandbox: Sandbox, path: str, key: str = "") -> None:
    _change(actor, sandbox, "remove", path, key=key and ascii((key, path)))
    audit(actor, "file.delete", sandbox, path=shown(path))


def shown(path: str) -> str:
    return printable(path, "\ufffd")


def _details(path: str, user: str) -> dict[str, Any]:
    return {"path": shown(path)} | ({"user": shown(user)} if user else {})


def _check(actor: Actor, sandbox: Sandbox, path: str, user: str = "") -> None:
    actor.require(Ability.SEE_SANDBOXES)
    if sandbox.is_gone or sandbox.state == State.DELETING:
        raise ApiError("not_found", f"The sandbox {sandbox} is {sandbox.state}, and its files are gone.")
    if len(path) > MAX_PATH_CHARACTERS or "\0" in path:
        raise ApiError("invalid", f"A path has at most {MAX_PATH_CHARACTERS:,} characters, and no NUL.")
    if len(user) > MAX_USER_CHARACTERS:
        raise ApiError(
            "invalid", f"A user's name has at most {MAX_USER_CHARACTERS} characters.", field="user"
        )


def _change(actor: Actor, sandbox: Sandbox, operation: str, path: str, **arguments: Any) -> None:
    _check(actor, sandbox, path, arguments.get("user", ""))
    _ask(ready_for_use(actor, sandbox), operation, path=path, **arguments)


def _ask(sandbox: Sandbox, operation: str, **arguments: Any) -> Any:
    with call_host(sandbox.host) as host:
        return host.ask_about_files(sandbox.id, operation, arguments)


def chunks_of(sandbox: Sandbox, download_id: UUID) -> Iterator[bytes]:
    while True:
        with call_host(sandbox.host) as host:
            if not (chunk := host.read_download(sandbox.id, download_id)):
                return
        yield chunk
