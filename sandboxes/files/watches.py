"""Watches a folder in a running sandbox. Its changes arrive as lines of JSON."""

from collections.abc import AsyncIterator
from typing import Any

from django.http import StreamingHttpResponse

from common.errors import ApiError
from sandboxes.access import ending_with_access
from sandboxes.files.checks import audit_details, check_reading
from sandboxes.hosts.streams import GRACE_SECONDS, SandboxStream, stream_id, wait_for
from sandboxes.models import Sandbox, State
from workspaces.audit.log import audit
from workspaces.auth.actors import Actor


class Watch(SandboxStream):
    def describe(self) -> dict[str, Any]:
        return {"path": str(self.facts.get("path"))}


def open_watch(
    *,
    actor: Actor,
    sandbox: Sandbox,
    path: str,
    recursive: bool = False,
    user: str = "",
    idempotency_key: str = "",
    offset: int = 0,
    resume: bool = False,
) -> Watch:
    """A watch never starts a sandbox, and does not keep one from stopping when idle."""
    check_reading(actor, sandbox, path, user=user)
    if sandbox.state != State.RUNNING:
        raise ApiError(
            "not_running", f"The sandbox {sandbox} is {sandbox.state}, so its files do not change."
        )

    audit(actor, "file.watch", sandbox, **audit_details(path, user=user))
    arguments = {"path": path, "recursive": recursive, "user": user}
    return Watch(
        sandbox,
        "watch",
        arguments=arguments,
        id=stream_id(actor, sandbox, ascii(("watch", arguments)), idempotency_key),
        offset=offset,
        must_exist=resume,
        grace_seconds=GRACE_SECONDS if idempotency_key else 0,
    )


def watch_response(watch: Watch) -> StreamingHttpResponse:
    """The response's headers are sent once the watch is in place, so no later change is missed."""

    async def lines() -> AsyncIterator[bytes]:
        # Daphne sends the headers only with the first part of the body.
        yield b""
        async for data in watch.content():
            yield data

    wait_for(watch.open)
    response = StreamingHttpResponse(lines(), content_type="application/x-ndjson")
    response["Cache-Control"], response["X-Accel-Buffering"] = "no-store", "no"
    return ending_with_access(response, watch.sandbox)
