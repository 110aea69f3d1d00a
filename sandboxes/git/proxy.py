"""The git proxy. It checks HTTP requests from a guest's git, and forwards them to that sandbox's repository.

The request to the git host is built from scratch. Its URL contains nothing from the guest, and only two of the
guest's headers are copied.
"""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from uuid import UUID

import h11
import httpx

from common.errors import ApiError
from common.threads import in_thread
from sandboxes.git.access import RepositoryAccess, repository_access
from sandboxes.git.packets import Packets, read_push
from sandboxes.git.remote import FETCH, PUSH, SILENCE_SECONDS
from sandboxes.hosts.streams import SandboxStream
from sandboxes.models import Sandbox, State
from workspaces.audit.log import audit

MAX_BODY_BYTES = {FETCH: 64 * 2**20, PUSH: 4 * 2**30}
# git gives up when it is rate-limited, so the proxy waits out a rate limit of up to this length.
MAX_WAIT_SECONDS = 120

_ROUTE = re.compile(rf"GET (.+)\.git/info/refs\?service=({FETCH}|{PUSH})|POST (.+)\.git/({FETCH}|{PUSH})")
_FORWARDED_HEADERS = {b"git-protocol": rb"version=[012]", b"content-encoding": rb"gzip"}


class GitConnection:
    """Serves the HTTP requests on one connection from a guest's git."""

    def __init__(self, stream: SandboxStream, run_id: UUID) -> None:
        self._stream = stream.channel
        self._incoming = stream.frames()
        self._run_id = run_id
        self._http = h11.Connection(h11.SERVER)

    async def serve(self) -> None:
        with contextlib.suppress(h11.ProtocolError, TimeoutError, ApiError):
            while isinstance(request := await self._next(), h11.Request):
                try:
                    await self._handle(request)
                except ApiError as error:
                    await self._send_error(error)
                if self._http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                    break
                self._http.start_next_cycle()
            await self._stream.drain()

    async def _handle(self, request: h11.Request) -> None:
        sandbox, access = await in_thread(self._look_up)
        route = _ROUTE.fullmatch(f"{request.method.decode()} {request.target.decode(errors='replace')}")
        if not route or (route[1] or route[3]) != httpx.URL(sandbox.checkout.repo_url).raw_path.decode():
            raise ApiError(
                "forbidden",
                f"This sandbox's git proxy serves only git, and only {sandbox.checkout.repo_url}.",
            )

        service = route[2] or route[4]
        if service == PUSH and access.blocking_reason:
            raise ApiError("forbidden", f"This sandbox cannot push. {access.blocking_reason}")

        headers = {
            name.decode(): value.decode()
            for name, value in request.headers
            if name in _FORWARDED_HEADERS and re.fullmatch(_FORWARDED_HEADERS[name], value)
        }
        body = self._body(MAX_BODY_BYTES[service])
        if request.method == b"GET":
            await _discard(body)
            await self._advertise(access, service, headers)
        elif service == FETCH:
            await self._forward(access, service, body, headers)
        else:
            await self._push(sandbox, access, Packets(body))

    async def _advertise(self, access: RepositoryAccess, service: str, headers: dict[str, str]) -> None:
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
            _, access = await in_thread(self._look_up)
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
            await _discard(packets.rest())
            await self._reply(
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
            await self._send(h11.Response(status_code=200, headers=[("Content-Type", kind)]))
            async for chunk in response.aiter_bytes():
                await self._send(h11.Data(chunk))
        await self._send(h11.EndOfMessage())

    async def _send_error(self, error: ApiError) -> None:
        """Sends an error, whose text git prints. If the response has already begun, it can only be aborted."""
        if self._http.our_state is h11.SEND_RESPONSE:
            await self._reply(error.status, "text/plain; charset=utf-8", f"{error.message}\n".encode())

    async def _reply(self, status: int, kind: str, content: bytes) -> None:
        headers = [("Content-Type", kind), ("Content-Length", str(len(content)))]
        for event in (
            h11.Response(status_code=status, headers=headers),
            h11.Data(content),
            h11.EndOfMessage(),
        ):
            await self._send(event)

    def _look_up(self) -> tuple[Sandbox, RepositoryAccess]:
        running = Sandbox.objects.filter(run=self._run_id, state=State.RUNNING)
        if not (sandbox := running.select_related("workspace__policy", "checkout").first()):
            raise ApiError("not_running", "The git proxy serves a sandbox only while it is running.")
        return sandbox, repository_access(sandbox)

    async def _body(self, most_bytes: int) -> AsyncIterator[bytes]:
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        count = 0
        while isinstance(event := await self._next(), h11.Data):
            if (count := count + len(event.data)) > most_bytes:
                raise ApiError(
                    "too_large", f"The git proxy takes at most {most_bytes // 2**20:,} MiB at a time."
                )
            yield bytes(event.data)

    async def _next(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            async with asyncio.timeout(SILENCE_SECONDS):
                try:
                    data = (await anext(self._incoming)).payload
                except StopAsyncIteration:
                    data = b""
            self._http.receive_data(data)
        return event

    async def _send(self, event: h11.Event) -> None:
        if self._stream.is_over:
            raise ApiError("not_running", "git has hung up.")
        async with asyncio.timeout(SILENCE_SECONDS):
            await self._stream.write(self._http.send(event) or b"")


async def _discard(chunks: AsyncIterator[bytes]) -> None:
    async for _ in chunks:
        pass
