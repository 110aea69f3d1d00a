"""Reads a file, a range of it, a folder as a tar archive, or many small files at once."""

import posixpath
import re
import tarfile
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any

from django.http import HttpResponseBase, JsonResponse
from pydantic import Field

from common.errors import ApiError
from common.threads import in_thread
from hypervisor.agent.frames import LARGE_WINDOW
from sandboxes.access import ending_with_access
from sandboxes.files.actions import Status
from sandboxes.files.checks import audit_details, check_reading
from sandboxes.hosts.streams import GRACE_SECONDS, SandboxStream, stream_id, validated, wait_for
from sandboxes.models import Sandbox
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor
from workspaces.web.downloads import streamed_attachment

MAX_BYTES_AT_ONCE = 16 * 2**20

_RANGE = re.compile(r"bytes=(?:([0-9]{1,18})-([0-9]{0,18})|-([1-9][0-9]{0,17}))")
# Each file in an archive takes a header, and is padded to a whole block.
_ARCHIVE_BYTES_PER_FILE = 4 * tarfile.BLOCKSIZE


class Content(Status):
    """What a download holds. For a file, that is `length` bytes from `start`."""

    path: str
    is_folder: bool
    # This changes whenever the file does.
    version: str = Field("", pattern=r"^[0-9a-f-]{0,64}$")
    start: Annotated[int, Field(ge=0)] = 0
    length: Annotated[int, Field(ge=0)] | None = None


class Download(SandboxStream):
    def __init__(self, sandbox: Sandbox, record: Callable[[], None] | None, **options: Any) -> None:
        """`record` writes the audit row, once the content is known to exist and before any of it is read."""
        super().__init__(sandbox, "download", run_id=None, window=LARGE_WINDOW, **options)
        self._record = record

    @property
    def found(self) -> Content:
        return validated(Content, self.facts)

    def describe(self) -> dict[str, Any]:
        return {"file": self.found.model_dump()}

    async def on_opened(self) -> None:
        if self._record:
            await in_thread(self._record)


def open_download(
    *,
    actor: Actor,
    sandbox: Sandbox,
    path: str,
    user: str = "",
    start: int = 0,
    length: int | None = None,
    version: str = "",
    is_viewing: bool = False,
    idempotency_key: str = "",
    offset: int = 0,
) -> Download:
    """A negative `start` counts from the end. With `version`, a file that has changed is a conflict."""
    check_reading(actor, sandbox, path, user=user)
    part = {"path": path, "user": user, "start": start, "length": length, "version": version}
    action = "file.view" if is_viewing else "file.download"
    return Download(
        sandbox,
        partial(audit, actor, action, sandbox, **audit_details(path, user=user)),
        arguments=part,
        id=stream_id(actor, sandbox, ascii(("download", part)), idempotency_key),
        offset=offset,
        grace_seconds=GRACE_SECONDS if idempotency_key else 0,
    )


def open_own_download(sandbox: Sandbox, path: str) -> Download:
    """Opens a file for Sandglass itself, which is not audited."""
    return Download(
        sandbox, None, arguments={"path": path, "user": "", "start": 0, "length": None, "version": ""}
    )


def download(
    *, actor: Actor, sandbox: Sandbox, path: str, headers: Mapping[str, str], user: str = ""
) -> HttpResponseBase:
    """Sends a file as it is, and a folder as a tar archive. For a file, it honours `Range` and `If-Range`."""
    begin = partial(open_download, actor=actor, sandbox=sandbox, path=path, user=user)
    wanted = _range_in(headers)
    try:
        stream = wait_for(begin(**wanted).open)
    except ApiError as error:
        if not wanted or error.code != "conflict":
            raise
        # The file has changed, or is a folder. HTTP answers such a request with the whole content.
        stream, wanted = wait_for(begin().open), {}

    found = stream.found
    if wanted and not found.length:
        wait_for(stream.__aexit__)
        outside = ApiError("invalid", f"The range is outside the file, which has {found.size:,} bytes.")
        return JsonResponse(outside.as_json(), status=416, headers={"Content-Range": f"bytes */{found.size}"})

    name = posixpath.basename(posixpath.normpath(posixpath.join(sandbox.disk.workdir, path))) or "root"
    response = streamed_attachment(
        stream.content(), name=f"{sandbox}-{name}.tar" if found.is_folder else name
    )
    if found.length is not None:
        response["Accept-Ranges"], response["ETag"] = "bytes", f'"{found.version}"'
        response["Content-Length"] = found.length
    if wanted and found.length:
        response.status_code = 206
        response["Content-Range"] = f"bytes {found.start}-{found.start + found.length - 1}/{found.size}"
    return ending_with_access(response, sandbox)


def read_up_to(stream: Download, most_bytes: int) -> bytes | None:
    """Returns None if the content is longer."""

    async def read() -> bytes | None:
        data = bytearray()
        async with stream:
            async for frame in stream.frames():
                data += frame.payload
                if len(data) > most_bytes:
                    return None
        return bytes(data)

    return wait_for(read)


def read_files(*, actor: Actor, sandbox: Sandbox, paths: list[str], user: str = "") -> list[bytes]:
    """Reads every file or none. One audit row names them all."""
    check_reading(actor, sandbox, *paths, user=user)
    stream = Download(sandbox, None, arguments={"paths": paths, "user": user})
    packed = read_up_to(stream, MAX_BYTES_AT_ONCE + (len(paths) + 1) * _ARCHIVE_BYTES_PER_FILE)
    contents = None if packed is None else _unpacked(packed, len(paths))
    if contents is None or sum(map(len, contents)) > MAX_BYTES_AT_ONCE:
        message = (
            f"The files are over {MAX_BYTES_AT_ONCE // 2**20} MiB together. Download the large ones singly."
        )
        raise ApiError("too_large", message)

    audit(actor, "file.download", sandbox, **audit_details(*paths, user=user))
    return contents


def _unpacked(packed: bytes, count: int) -> list[bytes]:
    """Reads only headers and what follows them, so a hostile archive cannot expand."""
    contents, position = [], 0
    try:
        for _ in range(count):
            header = tarfile.TarInfo.frombuf(
                packed[position : position + tarfile.BLOCKSIZE], "utf-8", "replace"
            )
            position += tarfile.BLOCKSIZE
            contents.append(packed[position : position + max(header.size, 0)])
            position += len(contents[-1]) + -header.size % tarfile.BLOCKSIZE
    except tarfile.TarError:
        raise ApiError("guest_error", "The sandbox sent a damaged archive.") from None
    return contents


def _range_in(headers: Mapping[str, str]) -> dict[str, Any]:
    """Returns nothing for several ranges or for a range that makes no sense, which HTTP lets a server ignore."""
    if not (match := _RANGE.fullmatch(headers.get("Range", "").strip())):
        return {}
    first, last, suffix = match.groups()
    if last and int(last) < int(first):
        return {}
    # A date or a weak tag is no version of the file, and so gets the whole file.
    version = headers["If-Range"].strip('"')[:100] or "none" if "If-Range" in headers else ""
    length = int(last) - int(first) + 1 if last else 2**62
    return {"start": -int(suffix) if suffix else int(first), "length": length, "version": version}
