"""Sends something long as an attachment, a piece at a time, at the reader's pace."""

import itertools
from collections.abc import AsyncIterator, Iterator

from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header

from workspaces.sockets import in_thread


def attachment(
    pieces: Iterator[bytes], *, name: str, content_type: str = "application/octet-stream"
) -> StreamingHttpResponse:
    """The first piece is taken now, while a refusal can still be the answer."""
    shown = "".join(character if character.isprintable() else "_" for character in name)
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=shown)}
    pieces = itertools.chain([next(pieces, b"")], pieces)
    return StreamingHttpResponse(_from_threads(pieces), content_type=content_type, headers=headers)


async def _from_threads(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Under ASGI, Django would read a synchronous iterator whole."""
    while (piece := await in_thread(lambda: next(pieces, None))) is not None:
        yield piece
