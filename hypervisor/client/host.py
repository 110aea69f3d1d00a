"""The portal's methods for calling the host API."""

import contextlib
import json
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any
from uuid import UUID, uuid4

import urllib3
from websockets.asyncio.client import ClientConnection, connect, unix_connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from hypervisor.client import transport
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.logs import REQUEST_ID
from hypervisor.protocol.messages import (
    STREAM_HEADER,
    VERSION,
    VERSION_HEADER,
    BlockedConnection,
    CommandReport,
    CommandSpec,
    GitConnectionRequest,
    HostReport,
    NetworkPolicy,
    RunReport,
    RunSpec,
    Sample,
    WarmPoolCounts,
)

__all__ = ["HostClient", "HostError", "HostSocket", "HostUnreachable"]

QUICK_SECONDS = 5
# This is longer than a host itself waits for a boot, a halt or an answer from a guest.
SLOW_SECONDS = 180


class HostUnreachable(HostError):
    """The host did not answer, so the call may or may not have taken effect."""

    def __init__(self) -> None:
        super().__init__(
            "The sandbox's host is not answering. Try again in a moment.", code="host_unreachable"
        )


class HostSocket(ClientConnection):
    async def send_if_open(self, message: str | bytes) -> None:
        """Ignores a closed socket. A host closes a stream after its last message, from which the reader learns why."""
        with contextlib.suppress(ConnectionClosed):
            await self.send(message)

    async def acknowledge(self, message: bytes) -> None:
        """Acknowledges a message of output, which lets the host send more."""
        _, offset = STREAM_HEADER.unpack_from(message)
        await self.send_if_open(
            json.dumps({"type": "ack", "offset": offset + len(message) - STREAM_HEADER.size})
        )

    async def until_closed(self) -> AsyncIterator[str | bytes]:
        with contextlib.suppress(ConnectionClosed):
            while True:
                yield await self.recv()


class HostClient:
    """Calls one host daemon. A client is safe to share between threads."""

    def __init__(self, address: str, *, certificate: str = "", secret: str = "") -> None:
        """`address` is a Unix socket's path or an https URL. A URL also needs the host's certificate and secret."""
        self._address, self._tls = address, transport.pinned_tls_context(certificate) if certificate else None
        self._headers = {VERSION_HEADER: str(VERSION)} | (
            {"Authorization": f"Bearer {secret}"} if secret else {}
        )
        self._http = (
            transport.over_tls(address, self._tls) if self._tls else transport.over_unix_socket(address)
        )

    def report(self) -> HostReport:
        return HostReport.model_validate(self._call("GET", "/report", seconds=QUICK_SECONDS))

    def leave(self) -> None:
        """Makes the host forget the portal's secret."""
        self._call("DELETE", "/membership", seconds=QUICK_SECONDS)

    def stage_backup(self, *, afresh: bool) -> None:
        """Copies every disk within the pool, for a backup. Without `afresh`, disks that are staged are skipped."""
        self._call("POST", "/backup", {"afresh": afresh}, seconds=3600)

    def shut_down(self) -> HostReport:
        """Stops every run cleanly. The host then accepts no new runs."""
        return HostReport.model_validate(self._call("POST", "/shutdown"))

    def prepare_boot(self, *, vcpus: int, memory_mib: int) -> None:
        """Makes the first start of this size as quick as the later ones."""
        self._call("POST", "/templates", {"vcpus": vcpus, "memory_mib": memory_mib})

    def set_warm_pool_target(self, warm_pool_target: WarmPoolCounts) -> None:
        """Returns at once. The host fills the warm pool in the background, and replaces whatever starts use."""
        self._call("PUT", "/stock", warm_pool_target.model_dump(), seconds=QUICK_SECONDS)

    def start_run(self, spec: RunSpec) -> RunReport:
        return RunReport.model_validate(self._call("POST", "/runs", spec.model_dump()))

    def renew_leases(self, seconds_of_run: dict[UUID, float]) -> None:
        """Sets each run's lease. A run that has ended or is unknown is skipped."""
        leases = {str(run_id): seconds for run_id, seconds in seconds_of_run.items()}
        self._call("PUT", "/leases", leases, seconds=2 * QUICK_SECONDS)

    def stop_run(self, run_id: UUID, *, keep_files: bool = True) -> RunReport:
        """Stops a run. If the run's start request has not arrived yet, the host will ignore that request."""
        return RunReport.model_validate(
            self._call("POST", f"/runs/{run_id}/stop", {"keep_files": keep_files})
        )

    def set_network(self, run_id: UUID, policy: NetworkPolicy) -> None:
        self._call("PUT", f"/runs/{run_id}/network", policy.model_dump())

    def blocked_connections(self, sandbox_id: UUID) -> list[BlockedConnection]:
        entries = self._call("GET", f"/sandboxes/{sandbox_id}/refusals", seconds=QUICK_SECONDS)
        return [BlockedConnection.model_validate(entry) for entry in entries]

    def metrics(self, sandbox_id: UUID, *, seconds: float) -> list[Sample]:
        entries = self._call(
            "GET", f"/sandboxes/{sandbox_id}/metrics?seconds={seconds}", seconds=QUICK_SECONDS
        )
        return [Sample.model_validate(entry) for entry in entries]

    def begin_download(self, sandbox_id: UUID, path: str, user: str = "") -> tuple[UUID, bool]:
        """Returns the download's id, and whether the download is a folder's archive."""
        download_id = uuid4()
        return download_id, self._call(
            "PUT", f"/sandboxes/{sandbox_id}/downloads/{download_id}", {"path": path, "user": user}
        )["is_folder"]

    def read_download(self, sandbox_id: UUID, download_id: UUID) -> bytes:
        """Returns the next chunk, or empty bytes at the end."""
        return self._request("POST", f"/sandboxes/{sandbox_id}/downloads/{download_id}", None, SLOW_SECONDS)

    def ask_about_files(self, sandbox_id: UUID, operation: str, arguments: dict[str, Any]) -> Any:
        """Runs a file operation. The answer comes from the guest and is not validated."""
        return self._call("POST", f"/sandboxes/{sandbox_id}/files/{operation}", arguments)

    def write_chunk(
        self, sandbox_id: UUID, upload_id: UUID, *, path: str, offset: int, data: bytes, user: str = ""
    ) -> None:
        body = json.dumps({"path": path, "offset": offset, "user": user}).encode() + b"\n" + data
        self._request("PUT", f"/sandboxes/{sandbox_id}/uploads/{upload_id}", body, SLOW_SECONDS)

    def forget_run(self, run_id: UUID) -> None:
        self._call("DELETE", f"/runs/{run_id}", seconds=QUICK_SECONDS)

    def delete_sandbox(self, sandbox_id: UUID) -> None:
        self._call("DELETE", f"/sandboxes/{sandbox_id}")

    def save_snapshot(self, snapshot_id: UUID, sandbox_id: UUID) -> int:
        """Saves a snapshot of the sandbox's disk, and returns the bytes that the snapshot takes."""
        return int(self._call("PUT", f"/snapshots/{snapshot_id}", {"sandbox_id": sandbox_id})["used_bytes"])

    def delete_snapshot(self, snapshot_id: UUID) -> None:
        self._call("DELETE", f"/snapshots/{snapshot_id}")

    def delete_drive(self, drive_id: UUID) -> None:
        self._call("DELETE", f"/drives/{drive_id}")

    def start_command(self, run_id: UUID, spec: CommandSpec) -> CommandReport:
        return CommandReport.model_validate(self._call("POST", f"/runs/{run_id}/commands", spec.model_dump()))

    def command(self, sandbox_id: UUID, command_id: UUID, *, wait_seconds: float = 0) -> CommandReport:
        path = f"/sandboxes/{sandbox_id}/commands/{command_id}?wait={wait_seconds}"
        return CommandReport.model_validate(self._call("GET", path, seconds=QUICK_SECONDS + wait_seconds))

    def signal_command(self, sandbox_id: UUID, command_id: UUID, number: int) -> CommandReport:
        path = f"/sandboxes/{sandbox_id}/commands/{command_id}/signal"
        return CommandReport.model_validate(self._call("POST", path, {"number": number}))

    async def stream(
        self, sandbox_id: UUID, command_id: UUID, *, offset: int, foreground: bool, follow: bool
    ) -> HostSocket:
        query = f"offset={offset}&foreground={foreground:d}&follow={follow:d}"
        return await self._open(f"/sandboxes/{sandbox_id}/commands/{command_id}/stream?{query}")

    async def git_connection_requests(self) -> AsyncIterator[GitConnectionRequest]:
        """Yields the host's git connection requests until the host disconnects."""
        async with await self._open("/knocks") as opened:
            async for message in opened.until_closed():
                yield GitConnectionRequest.model_validate_json(message)

    async def _open(self, path: str) -> HostSocket:
        options: dict[str, Any] = {
            "additional_headers": self._headers,
            "create_connection": HostSocket,
            "compression": None,
            "ping_interval": None,
            "max_queue": 4,
        }
        try:
            if self._tls:
                url = f"wss{self._address.removeprefix('https')}{path}"
                opened = await connect(url, ssl=self._tls, proxy=None, open_timeout=QUICK_SECONDS, **options)
                for option in transport.DEAD_PEER_OPTIONS:
                    opened.transport.get_extra_info("socket").setsockopt(*option)
            else:
                opened = await unix_connect(self._address, f"ws://host{path}", **options)
        except (OSError, WebSocketException) as error:
            raise HostUnreachable from error
        assert isinstance(opened, HostSocket)
        return opened

    def _call(self, method: str, path: str, body: Any = None, *, seconds: float = SLOW_SECONDS) -> Any:
        return json.loads(self._request(method, path, body, seconds) or "null")

    def _request(self, method: str, path: str, body: Any, seconds: float) -> bytes:
        content = body if body is None or isinstance(body, bytes) else json.dumps(body, default=str)
        try:
            response = self._http.urlopen(
                method,
                path,
                body=content,
                headers=self._headers | {"X-Request-ID": REQUEST_ID.get()},
                timeout=seconds,
                redirect=False,
            )
        except urllib3.exceptions.HTTPError as error:
            raise HostUnreachable from error

        if response.status == HTTPStatus.CONFLICT:
            raise HostError(**response.json())
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise HostError(f"The host failed with status {response.status}. Its log says why.")
        return response.data
