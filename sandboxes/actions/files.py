"""Gets files out of a sandbox, running or stopped, with or without credit."""

import posixpath
from collections.abc import Iterator
from uuid import UUID

from django.http import StreamingHttpResponse

from sandboxes.hosts.calls import calling
from sandboxes.models import Sandbox, State
from workspaces.actors import Actor
from workspaces.audit import audit
from workspaces.downloads import attachment
from workspaces.refusals import Refusal
from workspaces.roles import Ability

MAX_PATH_CHARACTERS = 4096


def download(*, actor: Actor, sandbox: Sandbox, path: str) -> StreamingHttpResponse:
    """A file as itself, and a folder as a tar archive."""
    actor.require(Ability.USE_SANDBOXES)
    if sandbox.is_gone or sandbox.state == State.DELETING:
        raise Refusal("not_found", f"The sandbox {sandbox} is {sandbox.state}, and its files are gone.")
    if len(path) > MAX_PATH_CHARACTERS or "\0" in path:
        raise Refusal("invalid", f"A path has at most {MAX_PATH_CHARACTERS:,} characters, and no NUL.")

    with calling(sandbox.host) as host:
        download_id, is_folder = host.begin_download(sandbox.id, path)
    audit(actor, "file.download", sandbox, path=path)

    name = posixpath.basename(posixpath.normpath(posixpath.join("/workspace", path))) or "root"
    return attachment(_pieces(sandbox, download_id), name=f"{sandbox}-{name}.tar" if is_folder else name)


def _pieces(sandbox: Sandbox, download_id: UUID) -> Iterator[bytes]:
    while True:
        with calling(sandbox.host) as host:
            if not (piece := host.read_download(sandbox.id, download_id)):
                return
        yield piece
