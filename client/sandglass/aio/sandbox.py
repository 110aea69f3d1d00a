"""A sandbox, for asyncio."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

from sandglass.aio.client import AsyncClient
from sandglass.aio.command import AsyncCommand, TextCallback
from sandglass.aio.storage import AsyncSnapshot
from sandglass.errors import Invalid, RateLimited, SandglassError, Unavailable, error_from
from sandglass.schemas import (
    AuditPage,
    DriveFields,
    FileInfo,
    RefusedDestination,
    Sample,
    SandboxFields,
    SnapshotFields,
)
from sandglass.transport.connection import Connection, Retries, segment
from sandglass.transport.inputs import Input, chunks_of
from sandglass.transport.stream import RESUME_SECONDS
from sandglass.values import Duration, Lifetime, PathName, plain

PIECE_BYTES = 4 * 1024 * 1024
QUEUE_POLL_SECONDS = 0.5


class CreateOptions(TypedDict, total=False):
    """Durations are seconds, a `timedelta`, or text like "1h30m". `ttl` can also be a time or a day."""

    name: str | None
    size: str | None
    disk_gib: int | str | None
    ttl: Lifetime | None
    idle_stop: Duration | None
    env: Mapping[str, str] | None
    only: Sequence[str] | None
    start_on_connect: bool | None
    labels: Mapping[str, str] | None
    network: str | None
    allow: Sequence[str] | None
    mounts: Mapping[str, DriveFields | str] | None
    # How long to queue for a drive that another sandbox holds.
    wait_for_drives: Duration | None
    snapshot: SnapshotFields | str | None
    region: str | None
    isolation: str | None
    persistent: bool | None
    repo: str | None
    branch: str | None
    push: bool | None


class ExecOptions(TypedDict, total=False):
    timeout: Duration | None
    cwd: PathName | None
    env: Mapping[str, str] | None
    user: str | None


class AsyncSandbox(SandboxFields):
    """As a context manager, it is deleted on exit."""

    def __init__(self, connection: Connection, raw: dict[str, Any]) -> None:
        super().__init__(raw)
        self._connection = connection

    @classmethod
    async def create(cls, *, client: AsyncClient | None = None, **options: Unpack[CreateOptions]) -> Self:
        """Returns once it runs, with its repository cloned."""
        connection = await AsyncClient.connection_of(client)
        sandbox = cls(connection, await connection.call("POST", "/sandboxes", as_body(options)))
        await sandbox._wait_its_turn(sandbox.delete)
        return sandbox

    @classmethod
    async def get(cls, id_or_name: str, *, client: AsyncClient | None = None) -> Self:
        connection = await AsyncClient.connection_of(client)
        return cls(connection, await connection.call("GET", f"/sandboxes/{segment(id_or_name)}"))

    @classmethod
    async def named(cls, id_or_name: str, *, client: AsyncClient | None = None) -> Self:
        """Like `get` but without a request, so its attributes are not known until `refresh`."""
        return cls(await AsyncClient.connection_of(client), {"id": id_or_name})

    @classmethod
    async def list(
        cls,
        *,
        all: bool = False,
        state: str | None = None,
        labels: Mapping[str, str] | None = None,
        client: AsyncClient | None = None,
    ) -> Sequence[Self]:
        """Newest first. `all` includes the deleted and expired ones. With `labels`, each one must match."""
        connection = await AsyncClient.connection_of(client)
        wanted = [f"{name}={value}" for name, value in (labels or {}).items()]
        answer = await connection.pages("/sandboxes", "sandboxes", all=all, state=state, label=wanted)
        return [cls(connection, raw) for raw in answer["sandboxes"]]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(self.delete())

    async def refresh(self) -> None:
        self.raw.update(await self._connection.call("GET", self._path))

    async def start(self, *, wait_for_drives: Duration | None = None) -> None:
        self.raw.update(
            await self._connection.call("POST", f"{self._path}/start", {"wait_for_drives": wait_for_drives})
        )
        await self._wait_its_turn(self.stop)

    async def persist(self, *, ttl: Lifetime | None = None) -> None:
        """Keeps it for up to 30 days from its first start."""
        self.raw.update(await self._connection.call("POST", f"{self._path}/persist", {"ttl": ttl}))

    async def save_snapshot(self, name: str) -> AsyncSnapshot:
        return AsyncSnapshot(
            self._connection, await self._connection.call("POST", f"{self._path}/snapshots", {"name": name})
        )

    async def stop(self) -> None:
        """Its files are kept. Unless it is persistent, it costs nothing until it is started again.

        If its host is not answering, the charge ends but the state stays `stopping`, and `reason` says so.
        """
        self.raw.update(await self._connection.call("POST", f"{self._path}/stop"))

    async def delete(self) -> None:
        """If its host is not answering, the charge ends but the state stays `deleting`, and `reason` says so."""
        self.raw.update(await self._connection.call("DELETE", self._path))

    async def set_network(self, mode: str | None = None, *, allow: Sequence[str] = ()) -> None:
        """`open`, `none`, a list of hosts, or `default` to follow the workspace. It holds at once."""
        body = {"mode": mode, "allow": [allow] if isinstance(allow, str) else list(allow)}
        self.raw.update(await self._connection.call("PUT", f"{self._path}/network", body))

    async def set_access(
        self, *, only: Sequence[str] | None = None, start_on_connect: bool | None = None
    ) -> None:
        """`only` is "everyone", or the members who may use it besides admins. None leaves a setting as it is."""
        if isinstance(only, str) and only != "everyone":
            only = [only]
        body = {"only": only, "start_on_connect": start_on_connect}
        self.raw.update(await self._connection.call("PUT", f"{self._path}/access", body))

    async def ask_to_start(self) -> None:
        self.raw.update(await self._connection.call("POST", f"{self._path}/ask-to-start"))

    async def describe(
        self, path: PathName = "/workspace", *, after: str = "", user: str | None = None
    ) -> FileInfo:
        """A folder comes with its first entries after the name `after`."""
        return FileInfo(
            await self._connection.call("GET", f"{self._path}/files", path=path, after=after, user=user)
        )

    async def upload(
        self,
        path: PathName,
        content: Input,
        *,
        mode: int = 0,
        default_mode: int | None = None,
        user: str | None = None,
    ) -> None:
        """The file changes only once all of it has arrived. Missing folders are made.

        An existing file keeps its owner, and its mode unless `mode` is given. A new one has `default_mode`, or
        0o644, and belongs to `user`, or to its folder's owner. `~` is the home of `user`, or of root.
        """
        route, size = await self._send(path, content, user)
        await self._connection.call(
            "POST", route, path=path, size=size, mode=mode, default_mode=default_mode, user=user
        )

    async def upload_archive(self, path: PathName, archive: Input, *, user: str | None = None) -> None:
        """Unpacks an uncompressed tar archive into a folder once all of it has arrived, by the rules of `upload`."""
        route, size = await self._send("/tmp/archive", archive, None)
        while (await self._connection.call("POST", f"{route}/unpack", path=path, size=size, user=user))[
            "has_more"
        ]:
            pass

    async def move(self, path: PathName, target: PathName) -> None:
        await self._connection.call("POST", f"{self._path}/files/move", path=path, target=target)

    async def remove(self, path: PathName) -> None:
        await self._connection.call("DELETE", f"{self._path}/files", path=path)

    async def download(self, path: PathName, *, user: str | None = None) -> bytes:
        """A file, or a folder as a tar archive. It works while the sandbox is stopped too."""
        return b"".join([piece async for piece in self.download_pieces(path, user=user)])

    def download_pieces(self, path: PathName, *, user: str | None = None) -> AsyncGenerator[bytes, None]:
        return self._connection.download(f"{self._path}/download", path=path, user=user)

    async def refusals(self) -> Sequence[RefusedDestination]:
        answer = await self._connection.call("GET", f"{self._path}/refusals")
        return [RefusedDestination(raw) for raw in answer["refusals"]]

    async def activity(self, *, cursor: str | None = None, limit: int = 100) -> AuditPage:
        return AuditPage(
            await self._connection.call("GET", f"{self._path}/activity", cursor=cursor, limit=limit)
        )

    async def metrics(self, seconds: int = 900) -> Sequence[Sample]:
        answer = await self._connection.call("GET", f"{self._path}/metrics", seconds=seconds)
        return [Sample(raw) for raw in answer["samples"]]

    async def exec(
        self,
        command: str | Sequence[PathName],
        *,
        stdin: Input | None = None,
        background: bool = False,
        on_stdout: TextCallback | None = None,
        on_stderr: TextCallback | None = None,
        **options: Unpack[ExecOptions],
    ) -> AsyncCommand:
        """Runs a shell line or an exact argv, and waits for it. If the wait is cancelled, it is killed."""
        if background:
            if stdin is not None or on_stdout or on_stderr:
                raise Invalid("A background command takes no input. Give callbacks to its `wait`.")
            raw = await self._connection.call("POST", f"{self._path}/commands", _request(command, options))
            return AsyncCommand(self._connection, raw)

        running = await self.stream(command, stdin=stdin, **options)
        try:
            return await running.wait(on_stdout=on_stdout, on_stderr=on_stderr)
        except SandglassError:
            raise
        except BaseException:
            await abandon(running)
            raise

    async def stream(
        self, command: str | Sequence[PathName], *, stdin: Input | None = None, **options: Unpack[ExecOptions]
    ) -> AsyncCommand:
        """A command to iterate over. It starts with the iteration, and goes no faster than that does."""
        request = {
            "type": "start",
            "sandbox": self.id,
            "stdin": stdin is not None,
            **_request(command, options),
        }
        return AsyncCommand.in_foreground(
            self._connection, request, None if stdin is None else chunks_of(stdin)
        )

    async def terminal(
        self, *, stdin: Input, rows: int = 24, columns: int = 80, user: str | None = None
    ) -> AsyncCommand:
        """A login shell on a terminal, to iterate over."""
        request = as_body(
            {"type": "terminal", "sandbox": self.id, "rows": rows, "columns": columns, "user": user}
        )
        return AsyncCommand.in_foreground(self._connection, request, chunks_of(stdin))

    async def connect(self, port: int, sent: Input) -> AsyncCommand:
        """A connection to a port in the sandbox. Iterate over it for what comes back."""
        return AsyncCommand.in_foreground(
            self._connection, {"type": "connect", "sandbox": self.id, "port": port}, chunks_of(sent)
        )

    async def command(self, command_id: str = "last") -> AsyncCommand:
        raw = await self._connection.call("GET", f"{self._path}/commands/{segment(command_id)}")
        return AsyncCommand(self._connection, raw)

    async def commands(self) -> Sequence[AsyncCommand]:
        answer = await self._connection.pages(f"{self._path}/commands", "commands")
        return [AsyncCommand(self._connection, raw) for raw in answer["commands"]]

    async def _send(self, path: PathName, content: Input, user: str | None) -> tuple[str, int]:
        """Returns the upload's route and its size."""
        route, offset, waiting = f"{self._path}/uploads/{uuid.uuid4()}", 0, bytearray()
        async for chunk in chunks_of(content):
            waiting += chunk
            while len(waiting) > PIECE_BYTES:
                piece = bytes(waiting[:PIECE_BYTES])
                await self._connection.call("PUT", route, piece, path=path, offset=offset, user=user)
                del waiting[:PIECE_BYTES]
                offset += PIECE_BYTES
        await self._connection.call("PUT", route, bytes(waiting), path=path, offset=offset, user=user)
        return route, offset + len(waiting)

    async def _wait_its_turn(self, leave_queue: Callable[[], Awaitable[None]]) -> None:
        try:
            while self._is_unsettled:
                await asyncio.sleep(QUEUE_POLL_SECONDS)
                await self._refresh_through_outage()
        except asyncio.CancelledError:
            await asyncio.shield(leave_queue())
            raise
        if self.state != "running":
            raise error_from({"code": self.refusal or "start_failed", "message": self.reason})

    async def _refresh_through_outage(self) -> None:
        """The sandbox goes on while the portal restarts, and so does the wait for it."""
        retries = Retries(RESUME_SECONDS)
        try:
            while True:
                try:
                    return await self.refresh()
                except SandglassError as error:
                    await retries.wait_or_raise(error)
        except (Unavailable, RateLimited) as error:
            error.message += f" The sandbox {self.name} exists, and may be running and charged for."
            error.args = (error.message,)
            raise

    @property
    def _is_unsettled(self) -> bool:
        """One that gave up is waited for too, so that its files or its name can be used when the error arrives."""
        if self.state in ("stopping", "deleting"):
            return not self.unreachable
        return self.state == "starting" or (self.state == "running" and self.cloning)

    @property
    def _path(self) -> str:
        return f"/sandboxes/{segment(self.id)}"


async def abandon(command: AsyncCommand) -> None:
    """Kills a command that its caller has stopped waiting for, if it got as far as starting."""
    if command.raw:
        with contextlib.suppress(SandglassError):
            await command.kill()


def _request(command: str | Sequence[PathName], options: Mapping[str, Any]) -> dict[str, Any]:
    return {"command": command if isinstance(command, str) else plain(list(command)), **as_body(options)}


def as_body(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: plain(value) for name, value in options.items() if value is not None}
