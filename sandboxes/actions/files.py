"""A sandbox's files. Reading works while it is stopped and without credit; changing needs it to run."""

import posixpath
from collections.abc import Iterator
from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import StreamingHttpResponse
from pydantic import BaseModel, Field, ValidationError

from common.names import printable
from common.refusals import Refusal
from sandboxes.actions.lifecycle import ready_for_use
from sandboxes.hosts.calls import calling
from sandboxes.models import Sandbox, State
from workspaces.actors import Actor
from workspaces.audit import audit
from workspaces.connections.downloads import attachment
from workspaces.roles import Ability

MAX_PATH_CHARACTERS = 4096
MAX_ENTRIES = 250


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
    *, actor: Actor, sandbox: Sandbox, path: str, after: str = "", search: str = "", limit: int = MAX_ENTRIES
) -> Description:
    _check(actor, sandbox, path)
    try:
        return Description.model_validate(
            _ask(sandbox, "describe", path=path, after=after, search=search, limit=limit)
        )
    except ValidationError:
        raise Refusal("guest_error", "The sandbox gave an answer that makes no sense.") from None


def download(*, actor: Actor, sandbox: Sandbox, path: str) -> StreamingHttpResponse:
    """A file as itself, and a folder as a tar archive."""
    pieces, is_folder = read(actor=actor, sandbox=sandbox, path=path)
    name = posixpath.basename(posixpath.normpath(posixpath.join("/workspace", path))) or "root"
    return attachment(pieces, name=f"{sandbox}-{name}.tar" if is_folder else name)


def read(*, actor: Actor, sandbox: Sandbox, path: str) -> tuple[Iterator[bytes], bool]:
    _check(actor, sandbox, path)
    with calling(sandbox.host) as host:
        download_id, is_folder = host.begin_download(sandbox.id, path)
    audit(actor, "file.download", sandbox, path=shown(path))
    return pieces_of(sandbox, download_id), is_folder


def write_piece(*, actor: Actor, sandbox: Sandbox, path: str, upload: UUID, offset: int, data: bytes) -> None:
    _check(actor, sandbox, path)
    sandbox = ready_for_use(actor, sandbox)
    with calling(sandbox.host) as host:
        host.write_piece(sandbox.id, upload, path=path, offset=offset, data=data)


def finish_upload(
    *, actor: Actor, sandbox: Sandbox, path: str, upload: UUID, size: int, mode: int = 0, replaces: str = ""
) -> None:
    """Only now does the file change, all at once. `replaces` is the SHA-256 that it must still have."""
    wanted = {"upload": upload.hex, "size": size, "mode": mode, "replaces": replaces}
    _change(actor, sandbox, "finish_upload", path, key=upload.hex + ascii(path), **wanted)
    audit(actor, "file.upload", sandbox, path=shown(path), size=size)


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


def _check(actor: Actor, sandbox: Sandbox, path: str) -> None:
    actor.require(Ability.SEE_SANDBOXES)
    if sandbox.is_gone or sandbox.state == State.DELETING:
        raise Refusal("not_found", f"The sandbox {sandbox} is {sandbox.state}, and its files are gone.")
    if len(path) > MAX_PATH_CHARACTERS or "\0" in path:
        raise Refusal("invalid", f"A path has at most {MAX_PATH_CHARACTERS:,} characters, and no NUL.")


def _change(actor: Actor, sandbox: Sandbox, operation: str, path: str, **arguments: Any) -> None:
    _check(actor, sandbox, path)
    _ask(ready_for_use(actor, sandbox), operation, path=path, **arguments)


def _ask(sandbox: Sandbox, operation: str, **arguments: Any) -> Any:
    with calling(sandbox.host) as host:
        return host.ask_about_files(sandbox.id, operation, arguments)


def pieces_of(sandbox: Sandbox, download_id: UUID) -> Iterator[bytes]:
    while True:
        with calling(sandbox.host) as host:
            if not (piece := host.read_download(sandbox.id, download_id)):
                return
        yield piece
