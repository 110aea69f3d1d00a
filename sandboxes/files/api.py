"""The API for files. A path is a query parameter, percent-encoded byte by byte, so that any name can be given."""

from typing import Annotated, Any
from uuid import UUID

from django.http import JsonResponse, StreamingHttpResponse
from ninja import Query, Router, Schema

from sandboxes.access import find_sandbox
from sandboxes.files import actions
from workspaces.web.api import ApiRequest, IdempotencyKey, raw_query_value

router = Router(tags=["Files"])

Count = Annotated[int, Query(ge=0, lt=2**53)]
Mode = Annotated[int, Query(ge=0, le=0o777)]
User = Annotated[str, Query(description="A user in the sandbox. `~` is their home, and they own new files.")]

_BYTES = {
    "requestBody": {
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    }
}


class Unpacking(Schema):
    has_more: bool


def _target(request: ApiRequest, sandbox: str, default_path: str = "") -> dict[str, Any]:
    return {
        "actor": request.auth,
        "sandbox": find_sandbox(request.auth, sandbox),
        "path": raw_query_value(request, "path", default_path),
    }


@router.get(
    "/sandboxes/{sandbox}/files", response=actions.Description, summary="Describe a file, or list a folder"
)
def describe(
    request: ApiRequest,
    sandbox: str,
    path: str = "/workspace",
    after: str = "",
    search: str = "",
    limit: Annotated[int, Query(ge=0, le=actions.MAX_ENTRIES)] = actions.MAX_ENTRIES,
    user: User = "",
) -> JsonResponse:
    """While `has_more` is true, get the next page by passing the last entry's name as `after`."""
    found = actions.describe(
        **_target(request, sandbox, path),
        after=raw_query_value(request, "after"),
        search=search,
        limit=limit,
        user=user,
    )
    return JsonResponse(found.model_dump())


@router.get("/sandboxes/{sandbox}/download", summary="Download a file, or a folder as a tar archive")
def download(
    request: ApiRequest, sandbox: str, path: str = "/workspace", user: User = ""
) -> StreamingHttpResponse:
    return actions.download(**_target(request, sandbox, path), user=user)


@router.put("/sandboxes/{sandbox}/uploads/{upload}", summary="Send a chunk of a file", openapi_extra=_BYTES)
def write_piece(
    request: ApiRequest, sandbox: str, upload: UUID, path: str, offset: Count = 0, user: User = ""
) -> dict[str, Any]:
    """The body is the chunk's bytes, and `upload` is a UUID that you choose. Send at least one chunk, in order."""
    actions.write_chunk(
        **_target(request, sandbox), upload=upload, offset=offset, data=request.body, user=user
    )
    return {}


@router.post("/sandboxes/{sandbox}/uploads/{upload}", summary="Finish the upload of a file")
def finish_upload(
    request: ApiRequest,
    sandbox: str,
    upload: UUID,
    path: str,
    size: Count,
    mode: Mode = 0,
    default_mode: Mode = actions.DEFAULT_MODE,
    replaces: str = "",
    user: User = "",
) -> dict[str, Any]:
    """An existing file keeps its mode and a new one gets `default_mode`, unless `mode` is given.

    With `replaces`, the request fails with `conflict` unless the existing file has that SHA-256.
    """
    actions.finish_upload(
        **_target(request, sandbox),
        upload=upload,
        size=size,
        mode=mode,
        default_mode=default_mode,
        replaces=replaces,
        user=user,
    )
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
        has_more=actions.unpack_upload(**_target(request, sandbox), upload=upload, size=size, user=user)
    )


@router.post("/sandboxes/{sandbox}/files/move", summary="Rename a file or folder")
def move(
    request: ApiRequest, sandbox: str, path: str, target: str, key: IdempotencyKey = ""
) -> dict[str, Any]:
    actions.move(**_target(request, sandbox), target=raw_query_value(request, "target"), key=key)
    return {}


@router.delete("/sandboxes/{sandbox}/files", summary="Delete a file or folder")
def remove(request: ApiRequest, sandbox: str, path: str, key: IdempotencyKey = "") -> dict[str, Any]:
    actions.remove(**_target(request, sandbox), key=key)
    return {}
