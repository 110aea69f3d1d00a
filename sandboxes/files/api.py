"""The API for files. A path is a query parameter, percent-encoded byte by byte, so that any name can be given."""

import base64
from typing import Annotated, Any, Literal
from uuid import UUID

from django.http import HttpResponseBase, JsonResponse, StreamingHttpResponse
from ninja import Query, Router, Schema
from pydantic import Field

from common.errors import ApiError, quoted
from sandboxes.access import find_sandbox_for_use
from sandboxes.files import actions, downloads, uploads, watches
from sandboxes.files.uploads import DEFAULT_MODE, Installing, NewFile
from workspaces.web.api import BYTES_BODY, ApiRequest, Body, IdempotencyKey, raw_query_value

router = Router(tags=["Files"])

Count = Annotated[int, Query(ge=0, lt=2**53)]
Mode = Annotated[int, Query(ge=0, le=0o777)]
User = Annotated[str, Query(description="A user in the sandbox. `~` is their home, and they own new files.")]

# No folder can be listed this deep, so this means no limit.
_ALL_LEVELS = 1000


class Unpacking(Schema):
    has_more: bool


class Existence(Schema):
    exists: bool


class MadeFolder(Schema):
    is_new: bool = Field(description="False if the folder was there already.")


class FileToWrite(Body):
    path: str
    content: str
    encoding: Literal["utf-8", "base64"] = "utf-8"
    default_mode: int = Field(DEFAULT_MODE, ge=0, le=0o777, description="The mode that a new file gets.")

    def decoded(self) -> NewFile:
        try:
            is_text = self.encoding == "utf-8"
            data = (
                self.content.encode()
                if is_text
                else base64.b64decode("".join(self.content.split()), validate=True)
            )
        except ValueError:
            raise ApiError(
                "invalid", f"The content of {quoted(self.path)} is not valid {self.encoding}."
            ) from None
        return NewFile(self.path, data, self.default_mode)


class FilesToWrite(Body):
    files: list[FileToWrite]


class FilesToRead(Body):
    paths: list[str]


class ReadFile(Schema):
    path: str
    content: str
    encoding: Literal["base64"]


class ReadFiles(Schema):
    files: list[ReadFile]


def _in(request: ApiRequest, sandbox: str) -> dict[str, Any]:
    return {"actor": request.auth, "sandbox": find_sandbox_for_use(request.auth, sandbox)}


def _at(request: ApiRequest, sandbox: str, default_path: str = "") -> dict[str, Any]:
    return _in(request, sandbox) | {"path": raw_query_value(request, "path", default_path)}


@router.get(
    "/sandboxes/{sandbox}/files",
    response=actions.Description,
    summary="Describe a file, or list a folder",
    url_name="file_or_folder",
)
def describe(
    request: ApiRequest,
    sandbox: str,
    path: str = ".",
    after: str = "",
    search: str = "",
    limit: Annotated[int, Query(ge=0, le=actions.MAX_ENTRIES)] = actions.DEFAULT_ENTRIES,
    recursive: bool = False,
    depth: Annotated[int | None, Query(ge=1, le=_ALL_LEVELS)] = None,
    user: User = "",
) -> JsonResponse:
    """While `has_more` is true, get the next page by passing the last entry's name as `after`.

    `recursive` also lists the folders below, and `depth` lists only that many levels.
    """
    found = actions.describe(
        **_at(request, sandbox, path),
        after=raw_query_value(request, "after"),
        search=search,
        limit=limit,
        depth=depth or (_ALL_LEVELS if recursive else 1),
        user=user,
    )
    return JsonResponse(found.model_dump())


@router.get(
    "/sandboxes/{sandbox}/files/stat",
    response=actions.Description,
    summary="Describe a path, without listing it",
)
def stat(request: ApiRequest, sandbox: str, path: str, follow: bool = True, user: User = "") -> JsonResponse:
    """With `follow=false`, a symbolic link is described itself."""
    return JsonResponse(
        actions.describe(**_at(request, sandbox), limit=0, follow=follow, user=user).model_dump()
    )


@router.get("/sandboxes/{sandbox}/files/exists", response=Existence, summary="Ask whether a path exists")
def exists(request: ApiRequest, sandbox: str, path: str, user: User = "") -> Existence:
    return Existence(exists=actions.exists(**_at(request, sandbox), user=user))


@router.post("/sandboxes/{sandbox}/files/mkdir", response=MadeFolder, summary="Make a folder and its parents")
def make_folder(
    request: ApiRequest,
    sandbox: str,
    path: str,
    mode: Mode = actions.DEFAULT_FOLDER_MODE,
    user: User = "",
    key: IdempotencyKey = "",
) -> MadeFolder:
    return MadeFolder(is_new=actions.make_folder(**_at(request, sandbox), mode=mode, user=user, key=key))


@router.get("/sandboxes/{sandbox}/files/watch", summary="Watch a folder, as lines of JSON")
def watch(
    request: ApiRequest, sandbox: str, path: str = ".", recursive: bool = False, user: User = ""
) -> StreamingHttpResponse:
    """Each line has a `type` (`created`, `modified`, `removed` or `overflow`), a `path` and `is_folder`."""
    return watches.watch_response(
        watches.open_watch(**_at(request, sandbox, path), recursive=recursive, user=user)
    )


@router.get("/sandboxes/{sandbox}/download", summary="Download a file, or a folder as a tar archive")
def download(request: ApiRequest, sandbox: str, path: str = ".", user: User = "") -> HttpResponseBase:
    """For a file, `Range` asks for one range of bytes, and `If-Range` takes an earlier response's `ETag`."""
    return downloads.download(**_at(request, sandbox, path), headers=request.headers, user=user)


@router.post("/sandboxes/{sandbox}/files/read", response=ReadFiles, summary="Read many small files")
def read_files(request: ApiRequest, sandbox: str, payload: FilesToRead, user: User = "") -> JsonResponse:
    contents = downloads.read_files(**_in(request, sandbox), paths=payload.paths, user=user)
    files = [
        {"path": path, "content": base64.b64encode(content).decode(), "encoding": "base64"}
        for path, content in zip(payload.paths, contents, strict=True)
    ]
    return JsonResponse({"files": files})


@router.put("/sandboxes/{sandbox}/files", summary="Write a file in one request", openapi_extra=BYTES_BODY)
def write_file(
    request: ApiRequest,
    sandbox: str,
    path: str,
    mode: Mode = 0,
    default_mode: Mode = DEFAULT_MODE,
    replaces: str = "",
    user: User = "",
) -> dict[str, Any]:
    """The body is the file's bytes. The parameters are those of a finished upload."""
    installing = Installing(mode, default_mode, replaces)
    uploads.write_file(**_at(request, sandbox), data=request.body, installing=installing, user=user)
    return {}


@router.post("/sandboxes/{sandbox}/files/write", summary="Write many small files")
def write_files(request: ApiRequest, sandbox: str, payload: FilesToWrite, user: User = "") -> dict[str, Any]:
    uploads.write_files(**_in(request, sandbox), files=[file.decoded() for file in payload.files], user=user)
    return {}


@router.put(
    "/sandboxes/{sandbox}/uploads/{upload}", summary="Send a chunk of a file", openapi_extra=BYTES_BODY
)
def write_chunk(
    request: ApiRequest, sandbox: str, upload: UUID, path: str, offset: Count = 0, user: User = ""
) -> dict[str, Any]:
    """The body is the chunk's bytes, and `upload` is a UUID that you choose. Send at least one chunk, in order."""
    uploads.write_chunk(**_at(request, sandbox), upload=upload, offset=offset, data=request.body, user=user)
    return {}


@router.get(
    "/sandboxes/{sandbox}/uploads/{upload}",
    response=uploads.Progress,
    summary="Ask how much of an upload has arrived",
)
def describe_upload(request: ApiRequest, sandbox: str, upload: UUID) -> uploads.Progress:
    return uploads.describe_upload(**_in(request, sandbox), upload=upload)


@router.delete("/sandboxes/{sandbox}/uploads/{upload}", summary="Give up an upload")
def discard_upload(request: ApiRequest, sandbox: str, upload: UUID) -> dict[str, Any]:
    uploads.discard_upload(**_in(request, sandbox), upload=upload)
    return {}


@router.post("/sandboxes/{sandbox}/uploads/{upload}", summary="Finish the upload of a file")
def finish_upload(
    request: ApiRequest,
    sandbox: str,
    upload: UUID,
    path: str,
    size: Count,
    mode: Mode = 0,
    default_mode: Mode = DEFAULT_MODE,
    replaces: str = "",
    user: User = "",
) -> dict[str, Any]:
    """An existing file keeps its mode and a new one gets `default_mode`, unless `mode` is given.

    With `replaces`, the request fails with `conflict` unless the existing file has that SHA-256.
    """
    installing = Installing(mode, default_mode, replaces)
    uploads.finish_upload(**_at(request, sandbox), upload=upload, size=size, installing=installing, user=user)
    return {}


@router.post(
    "/sandboxes/{sandbox}/uploads/{upload}/unpack",
    summary="Unpack an uploaded tar archive into a folder",
    response=Unpacking,
)
def unpack_upload(
    request: ApiRequest, sandbox: str, upload: UUID, path: str, size: Count, user: User = ""
) -> Unpacking:
    """Repeat the request while `has_more` is true.

    The archive must not be compressed. Until it is unpacked, it is stored beside the `path` given with its chunks.
    """
    return Unpacking(
        has_more=uploads.unpack_upload(**_at(request, sandbox), upload=upload, size=size, user=user)
    )


@router.post("/sandboxes/{sandbox}/files/move", summary="Rename a file or folder")
def move(
    request: ApiRequest, sandbox: str, path: str, target: str, key: IdempotencyKey = ""
) -> dict[str, Any]:
    actions.move(**_at(request, sandbox), target=raw_query_value(request, "target"), key=key)
    return {}


@router.delete("/sandboxes/{sandbox}/files", summary="Delete a file or folder")
def remove(request: ApiRequest, sandbox: str, path: str, key: IdempotencyKey = "") -> dict[str, Any]:
    actions.remove(**_at(request, sandbox), key=key)
    return {}
