"""Streams a large attachment in chunks, no faster than the client reads it."""

import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header

from common.errors import ApiError
from common.names import printable
from common.threads import in_thread
from workspaces.auth.actors import Actor
from workspaces.auth.authentication import reload_actor
from workspaces.auth.revocation import Guard


class EndsWithAccess:
    """Middleware that aborts a download once its user has lost access."""

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> Any:
        response = self._get_response(request)
        actor = getattr(request, "auth", None) or getattr(request, "actor", None)
        if actor and response.streaming and response.is_async:
            check = getattr(response, "check_access", lambda actor: None)
            response.streaming_content = _while_permitted(response.streaming_content, actor, check)
        return response


def with_access_check(
    download: StreamingHttpResponse, check: Callable[[Actor], object]
) -> StreamingHttpResponse:
    """Adds a check for a download that needs more than a role. `check` raises an error if the user has lost access."""
    download.check_access = check  # type: ignore[attr-defined]
    return download


def attachment(
    chunks: Iterator[bytes], *, name: str, content_type: str = "application/octet-stream"
) -> StreamingHttpResponse:
    """Reads the first chunk immediately, while an error can still be sent as the response."""
    shown = printable(name, "_")
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=shown)}
    chunks = itertools.chain([next(chunks, b"")], chunks)
    return StreamingHttpResponse(_from_threads(chunks), content_type=content_type, headers=headers)


async def _from_threads(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Reads each chunk in a thread. Under ASGI, Django would read a synchronous iterator whole."""
    while (chunk := await in_thread(lambda: next(chunks, None))) is not None:
        yield chunk


async def _while_permitted(
    chunks: AsyncIterator[bytes], actor: Actor, check: Callable[[Actor], object]
) -> AsyncIterator[bytes]:
    def permitted_actor() -> Actor:
        check(fresh := reload_actor(actor))
        return fresh

    errors: list[ApiError] = []
    guard = Guard(actor, permitted_actor, errors.append)
    try:
        async for chunk in chunks:
            if errors:
                raise errors[0]
            yield chunk
    finally:
        guard.release()
