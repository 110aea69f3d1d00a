"""Sends something long as an attachment, a piece at a time, at the reader's pace."""

import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header

from common.errors import Refusal
from common.names import printable
from common.threads import in_thread
from workspaces.auth.actors import Actor
from workspaces.auth.authentication import actor_afresh
from workspaces.auth.revocation import Guard


class EndsWithAccess:
    """Middleware that breaks a download off once its reader has lost access."""

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> Any:
        response = self._get_response(request)
        actor = getattr(request, "auth", None) or getattr(request, "actor", None)
        if actor and response.streaming and response.is_async:
            check = getattr(response, "check_access", lambda actor: None)
            response.streaming_content = _while_permitted(response.streaming_content, actor, check)
        return response


def requiring(download: StreamingHttpResponse, check: Callable[[Actor], object]) -> StreamingHttpResponse:
    """For a download that needs more than the reader's role. `check` refuses a reader who has lost that."""
    download.check_access = check  # type: ignore[attr-defined]
    return download


def attachment(
    pieces: Iterator[bytes], *, name: str, content_type: str = "application/octet-stream"
) -> StreamingHttpResponse:
    """The first piece is taken now, while a refusal can still be the answer."""
    shown = printable(name, "_")
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=shown)}
    pieces = itertools.chain([next(pieces, b"")], pieces)
    return StreamingHttpResponse(_from_threads(pieces), content_type=content_type, headers=headers)


async def _from_threads(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Under ASGI, Django would read a synchronous iterator whole."""
    while (piece := await in_thread(lambda: next(pieces, None))) is not None:
        yield piece


async def _while_permitted(
    pieces: AsyncIterator[bytes], actor: Actor, check: Callable[[Actor], object]
) -> AsyncIterator[bytes]:
    def permitted_actor() -> Actor:
        check(fresh := actor_afresh(actor))
        return fresh

    refusals: list[Refusal] = []
    guard = Guard(actor, permitted_actor, refusals.append)
    try:
        async for piece in pieces:
            if refusals:
                raise refusals[0]
            yield piece
    finally:
        guard.release()
