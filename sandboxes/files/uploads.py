"""Writes a file, a folder's archive or many small files. The content first goes into an upload in the guest.

One stream can carry a whole upload. Over HTTP, each request carries a chunk, and a last request finishes the upload.
"""

import io
import tarfile
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple
from uuid import UUID, uuid4

from pydantic import BaseModel, Field

from common.errors import ApiError
from common.threads import in_thread
from sandboxes.files.checks import audit_details, ready_for_writing
from sandboxes.hosts.streams import GRACE_SECONDS, SandboxStream, call_guest, stream_id, validated, wait_for
from sandboxes.models import Sandbox
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor

DEFAULT_MODE = 0o644

# An archive waits beside this path until it is unpacked.
_ARCHIVE_PATH = "/tmp/archive"


@dataclass(frozen=True)
class Installing:
    """An existing file keeps its mode and a new one gets `default_mode`, unless `mode` is given."""

    mode: int = 0
    default_mode: int = DEFAULT_MODE
    # The old file must still have this SHA-256.
    replaces: str = ""


class Progress(BaseModel):
    size: Annotated[int, Field(ge=0, description="The number of bytes that have arrived.")]
    sha256: str = Field(pattern=r"^[0-9a-f]{64}$", description="The digest of those bytes.")


class NewFile(NamedTuple):
    path: str
    content: bytes
    default_mode: int = DEFAULT_MODE


class Upload(SandboxStream):
    """The end of the input finishes the upload. The audit row is written even if the client leaves at that moment."""

    def __init__(self, sandbox: Sandbox, record: Callable[..., None] | None, **options: Any) -> None:
        super().__init__(sandbox, "upload", **options)
        self._record = record
        self._size: int | None = None

    def describe(self) -> dict[str, Any]:
        return {} if self._size is None else {"size": self._size}

    def end_input(self, offset: int = 0) -> None:
        if self._size is None:
            self._size = self.spec.arguments["start"] + max(offset, self.channel.input_sent)
            super().end_input(offset)
            self.outlast_reader(self._audit())

    async def on_end(self, result: dict[str, Any]) -> None:
        # An earlier attachment may have ended the input, and lost its host before it could write the row.
        self.end_input(self.channel.input_delivered)
        await self.settled()

    async def send(self, data: bytes) -> None:
        await self.connect()
        try:
            await self.channel.write(data)
            self.end_input()
            await self.opened()
            await self.finished()
        finally:
            self.close(for_good=True)

    async def _audit(self) -> None:
        # An archive that fails halfway has changed files too, so its row does not wait for the outcome.
        if not self.spec.flushes_disks:
            try:
                await self.ended()
            except ApiError as error:
                if self._may_have_finished(error):
                    await self._write_row()
                raise
        await self._write_row()

    def _may_have_finished(self, error: ApiError) -> bool:
        """A `conflict` may only mean that another socket has resumed the stream, while the guest goes on."""
        return error.code == "host_unreachable" or (
            error.code == "conflict" and bool(self.spec.grace_seconds)
        )

    async def _write_row(self) -> None:
        if self._record:
            await in_thread(self._record, size=self._size)


def open_upload(
    *,
    actor: Actor,
    sandbox: Sandbox,
    path: str,
    installing: Installing | None,
    user: str = "",
    upload: UUID | None = None,
    start: int = 0,
    idempotency_key: str = "",
) -> Upload:
    """Without `installing`, the content is a tar archive to unpack into the folder at `path`.

    An upload that the caller has named outlasts its stream, and another stream can continue it from `start`.
    """
    sandbox = ready_for_writing(actor, sandbox, path, user=user)
    finish = (
        {"operation": "finish_upload", **asdict(installing)} if installing else {"operation": "unpack_upload"}
    )
    arguments = _arguments(
        path if installing else _ARCHIVE_PATH, user, upload, start=start, finish=finish | {"path": path}
    )
    return Upload(
        sandbox,
        partial(audit, actor, "file.upload", sandbox, **audit_details(path, user=user)),
        arguments=arguments,
        id=stream_id(
            actor, sandbox, ascii(("upload", path, user, installing, upload, start)), idempotency_key
        ),
        grace_seconds=GRACE_SECONDS if idempotency_key else 0,
        flushes_disks=not installing,
    )


def write_file(
    *, actor: Actor, sandbox: Sandbox, path: str, data: bytes, installing: Installing, user: str = ""
) -> None:
    wait_for(
        partial(
            open_upload(actor=actor, sandbox=sandbox, path=path, installing=installing, user=user).send, data
        )
    )


def write_files(*, actor: Actor, sandbox: Sandbox, files: Sequence[NewFile], user: str = "") -> None:
    """Writes the files in order, by the rules for an archive. One audit row names them all."""
    paths = [file.path for file in files]
    sandbox = ready_for_writing(actor, sandbox, *paths, user=user)
    size = sum(len(file.content) for file in files)

    def record(**_: int) -> None:
        audit(actor, "file.upload", sandbox, size=size, **audit_details(*paths, user=user))

    finish = {"operation": "unpack_upload", "names_are_paths": True}
    arguments = _arguments(_ARCHIVE_PATH, user, None, start=0, finish=finish)
    wait_for(
        partial(Upload(sandbox, record, arguments=arguments, flushes_disks=True).send, _archive_of(files))
    )


def write_chunk(
    *, actor: Actor, sandbox: Sandbox, path: str, upload: UUID, offset: int, data: bytes, user: str = ""
) -> None:
    sandbox = ready_for_writing(actor, sandbox, path, user=user)
    arguments = _arguments(path, user, upload, start=offset, finish=None)
    wait_for(partial(Upload(sandbox, None, arguments=arguments).send, data))


def describe_upload(*, actor: Actor, sandbox: Sandbox, upload: UUID) -> Progress:
    sandbox = ready_for_writing(actor, sandbox, "/")
    return validated(
        Progress, call_guest(sandbox, "describe_upload", arguments={"upload": upload.hex, "path": "/"})
    )


def discard_upload(*, actor: Actor, sandbox: Sandbox, upload: UUID) -> None:
    call_guest(
        ready_for_writing(actor, sandbox, "/"),
        "discard_upload",
        arguments={"upload": upload.hex, "path": "/"},
    )


def finish_upload(
    *,
    actor: Actor,
    sandbox: Sandbox,
    path: str,
    upload: UUID,
    size: int,
    installing: Installing,
    user: str = "",
) -> None:
    sandbox = ready_for_writing(actor, sandbox, path, user=user)
    call_guest(sandbox, "finish_upload", arguments=_ending(path, user, upload, size) | asdict(installing))
    audit(actor, "file.upload", sandbox, size=size, **audit_details(path, user=user))


def unpack_upload(
    *, actor: Actor, sandbox: Sandbox, path: str, upload: UUID, size: int, user: str = ""
) -> bool:
    """Unpacks a tar archive into a folder for a few seconds, and returns whether there is more to do."""
    sandbox = ready_for_writing(actor, sandbox, path, user=user)
    # The audit row comes first, since an archive that fails halfway has also changed files.
    audit(actor, "file.upload", sandbox, size=size, **audit_details(path, user=user))
    answer = call_guest(
        sandbox, "unpack_upload", arguments=_ending(path, user, upload, size), flushes_disks=True
    )
    return answer == {"has_more": True}


def _arguments(path: str, user: str, upload: UUID | None, **options: Any) -> dict[str, Any]:
    name = {"upload": (upload or uuid4()).hex, "discards_if_interrupted": upload is None}
    return {"path": path, "user": user, **name, **options}


def _ending(path: str, user: str, upload: UUID, size: int) -> dict[str, Any]:
    return {"path": path, "user": user, "upload": upload.hex, "size": size, "key": upload.hex + ascii(path)}


def _archive_of(files: Sequence[NewFile]) -> bytes:
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for file in files:
            member = tarfile.TarInfo(file.path)
            member.size, member.mode, member.mtime = len(file.content), file.default_mode, int(time.time())
            archive.addfile(member, io.BytesIO(file.content))
    return packed.getvalue()
