"""Streams a large attachment in chunks, no faster than the client reads it."""

import asyncio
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
    chunks = itertools.chain([next(chunks, b"")], chunks)
    return streamed_attachment(_from_threads(chunks), name=name, content_type=content_type)


def streamed_attachment(
    chunks: AsyncIterator[bytes], *, name: str, content_type: str = "application/octet-stream"
) -> StreamingHttpResponse:
    shown = printable(name, "_")
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=shown)}
    return StreamingHttpResponse(chunks, content_type=content_type, headers=headers)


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

    def on_loss(error: ApiError) -> None:
        errors.append(error)
        # A watch may be silent for hours, so the wait for its next chunk is interrupted.
        if waiting:
            waiting.reschedule(0)

    errors: list[ApiError] = []
    waiting: asyncio.Timeout | None = None
    guard = Guard(actor, permitted_actor, on_loss)
    try:
        while not errors:
            async with asyncio.timeout(None) as waiting:
                chunk = await anext(chunks, None)
            waiting = None
            if chunk is None:
                return
            if not errors:
                yield chunk
        raise errors[0]
    except TimeoutError:
        if errors:
            raise errors[0] from None
        raise
    finally:
        guard.release()
