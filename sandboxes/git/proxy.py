"""The git proxy. It checks HTTP requests from a guest's git, and forwards them to that sandbox's repositories.

The request to the git host is built from scratch. Its URL contains nothing from the guest, and only two of the
guest's headers are copied.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from uuid import UUID

import h11

from common.errors import ApiError
from common.threads import in_thread
from sandboxes.git.access import RepositoryAccess, access_at
from sandboxes.git.guest_http import GuestHttp, discard
from sandboxes.git.lfs import LFS_TYPE, LargeFiles
from sandboxes.git.packets import Packets, read_push
from sandboxes.git.remote import FETCH, PUSH
from sandboxes.hosts.streams import SandboxStream
from sandboxes.models import Sandbox, State
from workspaces.audit.log import audit

MAX_BODY_BYTES = {FETCH: 64 * 2**20, PUSH: 4 * 2**30}
# git gives up when it is rate-limited, so the proxy waits out a rate limit of up to this length.
MAX_WAIT_SECONDS = 120

_ROUTE = re.compile(rf"GET (.+)\.git/info/refs\?service=({FETCH}|{PUSH})|POST (.+)\.git/({FETCH}|{PUSH})")
_LFS_ROUTE = re.compile(r"[A-Z]+ (.+?)\.git/info/lfs/(.+)")
_FORWARDED_HEADERS = {b"git-protocol": rb"version=[012]", b"content-encoding": rb"gzip"}


class GitConnection:
    """Serves the HTTP requests on one connection from a guest's git."""

    def __init__(self, stream: SandboxStream, run_id: UUID) -> None:
        self._http, self._run_id = GuestHttp(stream), run_id

    async def serve(self) -> None:
        await self._http.serve(self._answer)

    async def _answer(self, request: h11.Request) -> None:
        """git prints the text of an error."""
        line = f"{request.method.decode()} {request.target.decode(errors='replace')}"
        try:
            if large := _LFS_ROUTE.fullmatch(line):
                sandbox, access = await in_thread(self._look_up, large[1])
                await LargeFiles(self._http, sandbox, large[1], access).handle(request, large[2])
            else:
                await self._handle(request, _ROUTE.fullmatch(line))
        except ApiError as error:
            if self._http.can_reply and large:
                await self._http.reply(
                    error.status, LFS_TYPE, json.dumps({"message": error.message}).encode()
                )
            elif self._http.can_reply:
                await self._http.reply(
                    error.status, "text/plain; charset=utf-8", f"{error.message}\n".encode()
                )

    async def _handle(self, request: h11.Request, route: re.Match[str] | None) -> None:
        path = (route[1] or route[3]) if route else ""
        sandbox, access = await in_thread(self._look_up, path)
        assert route

        service = route[2] or route[4]
        if service == PUSH and access.blocking_reason:
            raise ApiError("forbidden", f"This sandbox cannot push. {access.blocking_reason}")

        headers = {
            name.decode(): value.decode()
            for name, value in request.headers
            if name in _FORWARDED_HEADERS and re.fullmatch(_FORWARDED_HEADERS[name], value)
        }
        body = self._http.body(MAX_BODY_BYTES[service])
        if request.method == b"GET":
            await discard(body)
            await self._advertise(path, access, service, headers)
        elif service == FETCH:
            await self._forward(access, service, body, headers)
        else:
            await self._push(sandbox, access, Packets(body))

    async def _advertise(
        self, path: str, access: RepositoryAccess, service: str, headers: dict[str, str]
    ) -> None:
        """Forwards the request that begins each fetch and push.

        It has no body, so it can be retried after a rate limit.
        """
        try:
            await self._forward(access, service, None, headers)
        except ApiError as error:
            seconds = error.retry_after if error.code == "rate_limited" else None
            if not seconds or seconds > MAX_WAIT_SECONDS:
                raise
            await asyncio.sleep(seconds)
            # The registration may have changed during the wait.
            _, access = await in_thread(self._look_up, path)
            await self._forward(access, service, None, headers)

    async def _push(self, sandbox: Sandbox, access: RepositoryAccess, packets: Packets) -> None:
        push = await read_push(packets)
        blocking_reason = push.blocking_reason(sandbox.checkout.branch)
        if push.updates:
            ref, commit = (part.decode(errors="replace")[:200] for part in push.updates[0])
            action = "repository.push_refused" if blocking_reason else "repository.push"
            await in_thread(audit, sandbox.workspace, action, sandbox, ref=ref, commit=commit)

        # Before a large push, git sends an empty push to check that it is authorised.
        if blocking_reason or not push.updates:
            await discard(packets.rest())
            await self._http.reply(
                200,
                f"application/x-{PUSH}-result",
                push.rejection(blocking_reason) if blocking_reason else b"",
            )
            return

        async def whole() -> AsyncIterator[bytes]:
            yield bytes(push.head)
            async for chunk in packets.rest():
                yield chunk

        await self._forward(access, PUSH, whole(), {})

    async def _forward(
        self,
        access: RepositoryAccess,
        service: str,
        body: AsyncIterator[bytes] | None,
        headers: dict[str, str],
    ) -> None:
        async with access.remote.git(service, body=body, headers=headers) as response:
            kind = f"application/x-{service}-{'advertisement' if body is None else 'result'}"
            await self._http.reply_in_parts(kind, response.aiter_bytes())

    def _look_up(self, path: str) -> tuple[Sandbox, RepositoryAccess]:
        running = Sandbox.objects.filter(run=self._run_id, state__in=(State.RUNNING, State.PAUSING))
        if not (sandbox := running.select_related("workspace__policy", "checkout").first()):
            raise ApiError("not_running", "The git proxy serves a sandbox only while it is running.")
        return sandbox, access_at(sandbox, path)
