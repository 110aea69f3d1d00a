"""The portal's methods for calling the host API."""

import asyncio
import contextlib
import itertools
import json
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any
from uuid import UUID

import urllib3

from hypervisor.client import transport
from hypervisor.client.streams import HostConnection, HostStream
from hypervisor.protocol.errors import HostError
from hypervisor.protocol.logs import REQUEST_ID
from hypervisor.protocol.messages import (
    VERSION,
    VERSION_HEADER,
    BlockedConnection,
    CommandReport,
    CommandSpec,
    ForkSpec,
    GitConnectionRequest,
    HostReport,
    ImageDelivery,
    ImageReport,
    ImageSpec,
    NetworkPolicy,
    PauseSpec,
    RunReport,
    RunSpec,
    Sample,
    Secrets,
    SecretUse,
    SnapshotReport,
    StreamSpec,
    TerminalReport,
    WarmPoolCounts,
)

__all__ = ["HostClient", "HostError", "HostUnreachable"]

QUICK_SECONDS = 5
# This is longer than a host itself waits for a boot, a halt or an answer from a guest.
SLOW_SECONDS = 180
# Saving or restoring memory takes time in proportion to its size.
MEMORY_SECONDS = 3600
IMAGE_SECONDS = 2 * 3600


class HostUnreachable(HostError):
    """The host did not answer, so the call may or may not have taken effect."""

    def __init__(self) -> None:
        super().__init__(
            "The sandbox's host is not answering. Try again in a moment.", code="host_unreachable"
        )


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
        self._connections: dict[asyncio.AbstractEventLoop, asyncio.Future[HostConnection]] = {}
        self._keepers: dict[asyncio.AbstractEventLoop, asyncio.Task[None]] = {}

    def report(self) -> HostReport:
        return HostReport.model_validate(self._call("GET", "/report", seconds=QUICK_SECONDS))

    def leave(self) -> None:
        """Makes the host forget the portal's secret."""
        self._call("DELETE", "/membership", seconds=QUICK_SECONDS)

    def stage_backup(self, *, afresh: bool) -> None:
        """Copies every disk within the pool, for a backup. Without `afresh`, disks that are staged are skipped."""
        self._call("POST", "/backup", {"afresh": afresh}, seconds=3600)

    def shut_down(self, *, pauses: bool = False) -> HostReport:
        """Stops or pauses every run. The host then accepts no new runs."""
        return HostReport.model_validate(
            self._call("POST", "/shutdown", {"pauses": pauses}, seconds=MEMORY_SECONDS)
        )

    def prepare_boot(self, *, vcpus: int, memory_mib: int) -> None:
        """Makes the first start of this size as quick as the later ones."""
        self._call("POST", "/boot-snapshots", {"vcpus": vcpus, "memory_mib": memory_mib})

    def set_warm_pool_target(self, warm_pool_target: WarmPoolCounts) -> None:
        """Returns at once. The host fills the warm pool in the background, and replaces whatever starts use."""
        self._call("PUT", "/warm-pool", warm_pool_target.model_dump(), seconds=QUICK_SECONDS)

    def start_run(self, spec: RunSpec) -> RunReport:
        seconds = MEMORY_SECONDS if spec.memory_from else SLOW_SECONDS
        return RunReport.model_validate(self._call("POST", "/runs", spec.model_dump(), seconds=seconds))

    def pause_run(self, run_id: UUID, wanted: PauseSpec) -> RunReport:
        """Returns once the run has ended. After an error from the host, it is still running."""
        path = f"/runs/{run_id}/pause"
        return RunReport.model_validate(self._call("POST", path, wanted.model_dump(), seconds=MEMORY_SECONDS))

    def give_up_pause(self, sandbox_id: UUID, run_id: UUID) -> list[TerminalReport]:
        """Ends a paused sandbox's processes, and returns the terminals that have ended with them."""
        return list(
            map(
                TerminalReport.model_validate,
                self._call("DELETE", f"/sandboxes/{sandbox_id}/pauses/{run_id}"),
            )
        )

    def fork(self, sandbox_id: UUID, specs: list[RunSpec]) -> list[RunReport]:
        """After a run that fails, the rest are not started, and have no report."""
        body = ForkSpec(runs=specs).model_dump()
        reports = self._call("POST", f"/sandboxes/{sandbox_id}/forks", body, seconds=MEMORY_SECONDS)
        return list(map(RunReport.model_validate, reports))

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

    def set_secrets(self, run_id: UUID, secrets: Secrets) -> None:
        """Returns once they hold for the run's next request."""
        self._call("PUT", f"/runs/{run_id}/secrets", secrets.model_dump())

    def settle_secret_uses(self, uses: list[SecretUse]) -> None:
        """Tells the host that these are audited, so that they need not be reported again."""
        self._call("POST", "/secret-uses/settled", [use.model_dump() for use in uses], seconds=QUICK_SECONDS)

    def blocked_connections(self, sandbox_id: UUID) -> list[BlockedConnection]:
        entries = self._call("GET", f"/sandboxes/{sandbox_id}/blocked-connections", seconds=QUICK_SECONDS)
        return [BlockedConnection.model_validate(entry) for entry in entries]

    def metrics(self, sandbox_id: UUID, *, seconds: float) -> list[Sample]:
        entries = self._call(
            "GET", f"/sandboxes/{sandbox_id}/metrics?seconds={seconds}", seconds=QUICK_SECONDS
        )
        return [Sample.model_validate(entry) for entry in entries]

    def forget_run(self, run_id: UUID) -> None:
        self._call("DELETE", f"/runs/{run_id}", seconds=QUICK_SECONDS)

    def delete_sandbox(self, sandbox_id: UUID) -> None:
        self._call("DELETE", f"/sandboxes/{sandbox_id}")

    def save_snapshot(
        self, snapshot_id: UUID, sandbox_id: UUID, *, with_memory: bool = False
    ) -> SnapshotReport:
        body = {"sandbox_id": sandbox_id, "with_memory": with_memory}
        seconds = MEMORY_SECONDS if with_memory else SLOW_SECONDS
        return SnapshotReport.model_validate(
            self._call("PUT", f"/snapshots/{snapshot_id}", body, seconds=seconds)
        )

    def delete_snapshot(self, snapshot_id: UUID) -> None:
        self._call("DELETE", f"/snapshots/{snapshot_id}")

    def send_image(self, image: ImageSpec, blob_path: Callable[[str], Path], *, max_bytes: int) -> int:
        """Sends the layers that the host lacks, and returns the size of the image's files once they are unpacked."""
        report = ImageReport(
            **self._call("POST", "/images/report", image.model_dump(), seconds=IMAGE_SECONDS)
        )
        if report.size_bytes is None:
            line = ImageDelivery(image=image, first=report.layers, max_bytes=max_bytes).model_dump_json()
            with contextlib.ExitStack() as stack:
                missing = image.layers[report.layers :]
                blobs = [stack.enter_context(blob_path(layer.digest).open("rb")) for layer in missing]
                chunks = (chunk for blob in blobs for chunk in iter(partial(blob.read, 2**20), b""))
                body = itertools.chain([f"{line}\n".encode()], chunks)
                report = ImageReport(**self._send("PUT", "/images", body, seconds=IMAGE_SECONDS))
        return report.size_bytes or 0

    def delete_image(self, image_id: str) -> None:
        """Fails with `conflict` while a disk needs the image."""
        self._call("DELETE", f"/images/{image_id}")

    def delete_drive(self, drive_id: UUID) -> None:
        self._call("DELETE", f"/drives/{drive_id}")

    def start_command(self, run_id: UUID, spec: CommandSpec) -> CommandReport:
        """Starts a command that has no client, or one that is queued."""
        return CommandReport.model_validate(self._call("POST", f"/runs/{run_id}/commands", spec.model_dump()))

    def command(self, sandbox_id: UUID, command_id: UUID, *, wait_seconds: float = 0) -> CommandReport:
        path = f"/sandboxes/{sandbox_id}/commands/{command_id}?wait={wait_seconds}"
        return CommandReport.model_validate(self._call("GET", path, seconds=QUICK_SECONDS + wait_seconds))

    def signal_command(self, sandbox_id: UUID, command_id: UUID, number: int) -> CommandReport:
        path = f"/sandboxes/{sandbox_id}/commands/{command_id}/signal"
        return CommandReport.model_validate(self._call("POST", path, {"number": number}))

    def terminals(self, sandbox_id: UUID) -> list[TerminalReport]:
        entries = self._call("GET", f"/sandboxes/{sandbox_id}/terminals", seconds=QUICK_SECONDS)
        return [TerminalReport.model_validate(entry) for entry in entries]

    def signal_terminal(self, sandbox_id: UUID, terminal_id: UUID, number: int) -> None:
        path = f"/sandboxes/{sandbox_id}/terminals/{terminal_id}/signal"
        self._call("POST", path, {"number": number}, seconds=QUICK_SECONDS)

    def settle_terminal(self, run_id: UUID, terminal_id: UUID) -> None:
        """Tells the host that a terminal's end is audited, so that it need not be reported again."""
        self._call("DELETE", f"/runs/{run_id}/terminals/{terminal_id}", seconds=QUICK_SECONDS)

    async def open_stream(self, spec: StreamSpec, data: bytes = b"") -> HostStream:
        """Returns as soon as the request is on its way. All streams of one event loop share a connection."""
        loop = asyncio.get_running_loop()
        if loop not in self._connections:
            self._connections[loop] = loop.create_future()
            self._keepers[loop] = loop.create_task(self._keep_connection(self._connections[loop]))

        pending = self._connections[loop]
        connection = pending.result() if pending.done() else await asyncio.shield(pending)
        if connection.is_closed:
            raise HostUnreachable
        return connection.open(spec, data)

    async def git_connection_requests(self) -> AsyncIterator[GitConnectionRequest]:
        """Yields the host's git connection requests until the host disconnects."""
        stream = await self.open_stream(StreamSpec(operation="git_requests", sandbox_id=UUID(int=0)))
        try:
            while True:
                yield GitConnectionRequest.model_validate_json((await stream.receive()).payload)
        finally:
            stream.close(for_good=True)

    async def _keep_connection(self, pending: asyncio.Future[HostConnection]) -> None:
        """Connects, and holds the connection until it is lost or the event loop ends."""
        loop, connection = asyncio.get_running_loop(), None
        try:
            connection = await transport.connect(HostConnection, self._address, self._tls)
            async with asyncio.timeout(QUICK_SECONDS):
                await connection.upgrade(self._headers)
            pending.set_result(connection)
            await connection.wait_closed()
        except (HostError, OSError) as error:
            pending.set_exception(error if isinstance(error, HostError) else HostUnreachable())
        finally:
            pending.cancel()
            del self._connections[loop], self._keepers[loop]
            if connection:
                connection.close()

    def _call(self, method: str, path: str, body: Any = None, *, seconds: float = SLOW_SECONDS) -> Any:
        return self._send(
            method, path, None if body is None else json.dumps(body, default=str), seconds=seconds
        )

    def _send(self, method: str, path: str, content: str | Iterator[bytes] | None, *, seconds: float) -> Any:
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
        return json.loads(response.data or "null")
