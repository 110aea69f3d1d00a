"""Reads and changes a sandbox's files. Reading also works on a stopped sandbox, and without credit.

The agent resolves every path. `user` names a user in the sandbox: `~` is that user's home, and new files are theirs.
"""

import io
import posixpath
import tarfile
from collections.abc import Iterator
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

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
    _check_request(actor, sandbox, path, user)
    try:
        return Description.model_validate(
            _ask_agent(sandbox, "describe", path=path, after=after, search=search, limit=limit, user=user)
        )
    except ValidationError:
        raise ApiError("guest_error", "The sandbox sent an invalid description of the file.") from None


def exists(*, actor: Actor, sandbox: Sandbox, path: str) -> bool:
    try:
        describe(actor=actor, sandbox=sandbox, path=path, limit=0)
    except ApiError as error:
        if error.code != "not_found":
            raise
        return False
    return True


def find_link(*, actor: Actor, sandbox: Sandbox, path: str) -> str | None:
    """Returns the target of the symbolic link at this absolute path, or None if there is no link.

    `describe` follows a link, so this looks the link up in its folder's listing.
    """
    folder, name = posixpath.split(path)
    try:
        listing = describe(actor=actor, sandbox=sandbox, path=folder, search=name, after=name[:-1])
    except ApiError:
        return None
    return next((entry.target for entry in listing.entries if entry.name == name), None)


def download(*, actor: Actor, sandbox: Sandbox, path: str, user: str = "") -> StreamingHttpResponse:
    """Sends a file as it is, and a folder as a tar archive."""
    chunks, is_folder = read(actor=actor, sandbox=sandbox, path=path, user=user)
    name = posixpath.basename(posixpath.normpath(posixpath.join("/workspace", path))) or "root"
    return ending_with_access(
        attachment(chunks, name=f"{sandbox}-{name}.tar" if is_folder else name), sandbox
    )


def read(
    *, actor: Actor, sandbox: Sandbox, path: str, user: str = "", is_viewing: bool = False
) -> tuple[Iterator[bytes], bool]:
    """Returns the content in chunks, and whether the path is a folder, whose content is a tar archive."""
    _check_request(actor, sandbox, path, user)
    with call_host(sandbox.host) as host:
        download_id, is_folder = host.begin_download(sandbox.id, path, user)
    audit(actor, "file.view" if is_viewing else "file.download", sandbox, **_audit_details(path, user))
    return chunks_of(sandbox, download_id), is_folder


def write_chunk(
    *, actor: Actor, sandbox: Sandbox, path: str, upload: UUID, offset: int, data: bytes, user: str = ""
) -> None:
    _check_request(actor, sandbox, path, user)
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
    """Moves the uploaded content into place. With `replaces`, the old file must still have that SHA-256."""
    arguments = {
        "upload": upload.hex,
        "size": size,
        "mode": mode,
        "default_mode": default_mode,
        "replaces": replaces,
    }
    _change(actor, sandbox, "finish_upload", path, user=user, key=upload.hex + ascii(path), **arguments)
    audit(actor, "file.upload", sandbox, size=size, **_audit_details(path, user))


def unpack_upload(
    *, actor: Actor, sandbox: Sandbox, path: str, upload: UUID, size: int, user: str = ""
) -> bool:
    """Unpacks a tar archive into a folder for a few seconds, and returns whether there is more to do."""
    _check_request(actor, sandbox, path, user)
    sandbox = ready_for_use(actor, sandbox)
    # The audit row comes first, since an archive that fails halfway has also changed files.
    audit(actor, "file.upload", sandbox, size=size, **_audit_details(path, user))
    arguments = {"upload": upload.hex, "size": size, "key": upload.hex + ascii(path)}
    return _ask_agent(sandbox, "unpack_upload", path=path, user=user, **arguments) == {"has_more": True}


def make_folder(*, actor: Actor, sandbox: Sandbox, path: str) -> None:
    """Makes the folder and any missing parents, by uploading an archive of one empty folder."""
    folder = tarfile.TarInfo(".")
    folder.type, folder.mode = tarfile.DIRTYPE, 0o755
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.addfile(folder)

    data, upload = packed.getvalue(), uuid4()
    write_chunk(actor=actor, sandbox=sandbox, path=f"/tmp/{upload}.tar", upload=upload, offset=0, data=data)
    while unpack_upload(actor=actor, sandbox=sandbox, path=path, upload=upload, size=len(data)):
        pass


def move(*, actor: Actor, sandbox: Sandbox, path: str, target: str, key: str = "") -> None:
    """A repeat with the same idempotency `key` succeeds and changes nothing."""
    _check_request(actor, sandbox, target)
    _change(actor, sandbox, "move", path, target=target, key=key and ascii((key, path, target)))
    audit(actor, "file.move", sandbox, path=printable_path(path), target=printable_path(target))


def remove(*, actor: Actor, sandbox: Sandbox, path: str, key: str = "") -> None:
    _change(actor, sandbox, "remove", path, key=key and ascii((key, path)))
    audit(actor, "file.delete", sandbox, path=printable_path(path))


def printable_path(path: str) -> str:
    return printable(path, "\ufffd")


def _audit_details(path: str, user: str) -> dict[str, Any]:
    return {"path": printable_path(path)} | ({"user": printable_path(user)} if user else {})


def _check_request(actor: Actor, sandbox: Sandbox, path: str, user: str = "") -> None:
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
    _check_request(actor, sandbox, path, arguments.get("user", ""))
    _ask_agent(ready_for_use(actor, sandbox), operation, path=path, **arguments)


def _ask_agent(sandbox: Sandbox, operation: str, **arguments: Any) -> Any:
    with call_host(sandbox.host) as host:
        return host.ask_about_files(sandbox.id, operation, arguments)


def chunks_of(sandbox: Sandbox, download_id: UUID) -> Iterator[bytes]:
    while True:
        with call_host(sandbox.host) as host:
            if not (chunk := host.read_download(sandbox.id, download_id)):
                return
        yield chunk
