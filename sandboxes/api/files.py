"""The routes for files. A path is a query parameter, percent-encoded byte by byte, so that any name can be given."""

from typing import Annotated, Any
from uuid import UUID

from django.http import JsonResponse, StreamingHttpResponse
from ninja import Query, Router

from sandboxes.access import find_sandbox
from sandboxes.actions import files
from workspaces.api.base import ApiRequest, IdempotencyKey, raw_query_value

router = Router(tags=["Files"])

Count = Annotated[int, Query(ge=0, lt=2**53)]

_BYTES = {
    "requestBody": {
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    }
}


def _subject(request: ApiRequest, sandbox: str, default_path: str = "") -> dict[str, Any]:
    return {
        "actor": request.auth,
        "sandbox": find_sandbox(request.auth, sandbox),
        "path": raw_query_value(request, "path", default_path),
    }


@router.get(
    "/sandboxes/{sandbox}/files", response=files.Description, summary="Describe a file, or list a folder"
)
def describe(
    request: ApiRequest,
    sandbox: str,
    path: str = "/workspace",
    after: str = "",
    search: str = "",
    limit: Annotated[int, Query(ge=0, le=files.MAX_ENTRIES)] = files.MAX_ENTRIES,
) -> JsonResponse:
    """While `has_more`, pass the last entry's name as `after`."""
    found = files.describe(
        **_subject(request, sandbox, path),
        after=raw_query_value(request, "after"),
        search=search,
        limit=limit,
    )
    return JsonResponse(found.model_dump())


@router.get("/sandboxes/{sandbox}/download", summary="Download a file, or a folder as a tar archive")
def download(request: ApiRequest, sandbox: str, path: str = "/workspace") -> StreamingHttpResponse:
    return files.download(**_subject(request, sandbox, path))


@router.put("/sandboxes/{sandbox}/uploads/{upload}", summary="Send a piece of a file", openapi_extra=_BYTES)
def write_piece(
    request: ApiRequest, sandbox: str, upload: UUID, path: str, offset: Count = 0
) -> dict[str, Any]:
    """The body is the bytes, and `upload` is an id that you make up. Send the pieces in order, and at least one."""
    files.write_piece(**_subject(request, sandbox), upload=upload, offset=offset, data=request.body)
    return {}


@router.post("/sandboxes/{sandbox}/uploads/{upload}", summary="Put an uploaded file in its place")
def finish_upload(
    request: ApiRequest,
    sandbox: str,
    upload: UUID,
    path: str,
    size: Count,
    mode: Annotated[int, Query(ge=0, le=0o777)] = 0,
    replaces: str = "",
) -> dict[str, Any]:
    """With `replaces`, it is a `conflict` unless the file there has that SHA-256."""
    files.finish_upload(**_subject(request, sandbox), upload=upload, size=size, mode=mode, replaces=replaces)
    return {}


@router.post("/sandboxes/{sandbox}/files/move", summary="Rename a file or folder")
def move(
    request: ApiRequest, sandbox: str, path: str, target: str, key: IdempotencyKey = ""
) -> dict[str, Any]:
    files.move(**_subject(request, sandbox), target=raw_query_value(request, "target"), key=key)
    return {}


@router.delete("/sandboxes/{sandbox}/files", summary="Delete a file or folder")
def remove(request: ApiRequest, sandbox: str, path: str, key: IdempotencyKey = "") -> dict[str, Any]:
    files.remove(**_subject(request, sandbox), key=key)
    return {}
