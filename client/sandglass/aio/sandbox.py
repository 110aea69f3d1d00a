"""A sandbox, for asyncio."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

from sandglass.aio.client import AsyncClient
from sandglass.aio.command import AsyncCommand, TextCallback
from sandglass.aio.files import AsyncFiles
from sandglass.aio.image_jobs import AsyncImageJob, LogCallback
from sandglass.aio.options import CreateOptions, ListOptions, UpdateOptions
from sandglass.aio.storage import AsyncSnapshot
from sandglass.errors import Conflict, Invalid, RateLimited, SandglassError, Unavailable, error_from
from sandglass.schemas import (
    AuditPage,
    BlockedConnection,
    Port,
    Preview,
    Sample,
    Terminal,
    TerminalShare,
)
from sandglass.transport.connection import Retries, path_segment
from sandglass.transport.inputs import Input, chunks_of
from sandglass.transport.stream import RESUME_SECONDS
from sandglass.values import Duration, Lifetime, PathName, to_json, to_request_body

FIRST_POLL_SECONDS, QUEUE_POLL_SECONDS = 0.05, 0.5


class ExecOptions(TypedDict, total=False):
    timeout: Duration | None
    cwd: PathName | None
    env: Mapping[str, str] | None
    user: str | None
    # Runs the command on a terminal, which merges stderr into stdout. Give True, or the rows and columns.
    terminal: bool | tuple[int, int] | None


class AsyncSandbox(AsyncFiles):
    """A Linux machine that runs commands. A `with` block deletes the sandbox when the block ends."""

    @classmethod
    async def create(
        cls,
        *,
        on_log: LogCallback | None = None,
        client: AsyncClient | None = None,
        **options: Unpack[CreateOptions],
    ) -> Self:
        """Creates a sandbox, and returns once it is running, any repository is cloned and any dev container set up.

        `on_log` gets the log of the pull or the build that its image needs, if it needs one.
        """
        connection = await AsyncClient.connection_of(client)
        sandbox = cls(connection, await connection.call("POST", "/sandboxes", to_request_body(options)))
        await sandbox._wait_until_running(sandbox.delete, on_log)
        return sandbox

    @classmethod
    async def get(cls, id_or_name: str, *, client: AsyncClient | None = None) -> Self:
        connection = await AsyncClient.connection_of(client)
        return cls(connection, await connection.call("GET", f"/sandboxes/{path_segment(id_or_name)}"))

    @classmethod
    async def named(cls, id_or_name: str, *, client: AsyncClient | None = None) -> Self:
        """Like `get` but sends no request, so the sandbox's attributes are unknown until `refresh`."""
        return cls(await AsyncClient.connection_of(client), {"id": id_or_name})

    @classmethod
    async def list(
        cls, *, client: AsyncClient | None = None, **options: Unpack[ListOptions]
    ) -> Sequence[Self]:
        """Newest first, unless `sort` says otherwise."""
        connection, query = await AsyncClient.connection_of(client), to_request_body(options)
        wanted = [f"{name}={value}" for name, value in query.pop("labels", {}).items()]
        response = await connection.pages("/sandboxes", "sandboxes", label=wanted, **query)
        return [cls(connection, raw) for raw in response["sandboxes"]]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(self.delete())

    async def refresh(self) -> None:
        self.raw.update(await self._connection.call("GET", self._path))

    async def start(self, *, wait_for_drives: Duration | None = None) -> None:
        """A paused sandbox is resumed."""
        self.raw.update(
            await self._connection.call("POST", f"{self._path}/start", {"wait_for_drives": wait_for_drives})
        )
        await self._wait_until_running(self.pause if self.raw.get("resumed") else self.stop)

    async def pause(self) -> None:
        """Saves the sandbox's memory and ends its charge for compute. After an error, it is still running.

        If its host is not answering, the charge ends but the state stays `pausing`, and `reason` says so.
        """
        self.raw.update(await self._call("POST", "pause"))

    async def resume(self) -> None:
        """Goes on with the same processes. If they are lost, it starts from its disk, and `memory_note` says why."""
        self.raw.update(await self._call("POST", "resume"))
        await self._wait_until_running(self.pause)

    async def fork(
        self, count: int = 1, *, name: str | None = None, ttl: Lifetime | None = None
    ) -> Sequence[Self]:
        """Makes running copies of this sandbox, with its files and its processes. After an error there are none."""
        response = await self._call(
            "POST", "fork", to_request_body({"count": count, "name": name, "ttl": ttl})
        )
        return [type(self)(self._connection, raw) for raw in response["sandboxes"]]

    async def update(self, **changes: Unpack[UpdateOptions]) -> None:
        """Usage so far keeps the name, the labels and the price that it had."""
        self.raw.update(await self._connection.call("PATCH", self._path, to_request_body(changes)))

    async def extend(self, by: Duration) -> None:
        """Moves the expiry later, up to the workspace's longest lifetime."""
        self.raw.update(await self._call("POST", "extend", {"by": by}))

    async def persist(self, *, ttl: Lifetime | None = None) -> None:
        """Makes the sandbox persistent, which keeps it for up to 30 days from its first start."""
        self.raw.update(await self._connection.call("POST", f"{self._path}/persist", {"ttl": ttl}))

    async def save_snapshot(self, name: str, *, memory: bool = False) -> AsyncSnapshot:
        """With `memory`, sandboxes that are created from the snapshot begin with this one's running processes."""
        body = to_request_body({"name": name, "memory": memory or None})
        return AsyncSnapshot(self._connection, await self._call("POST", "snapshots", body))

    async def stop(self) -> None:
        """Stops the sandbox and keeps its files. A stopped sandbox is free, unless it is persistent.

        If its host is not answering, the charge ends but the state stays `stopping`, and `reason` says so.
        """
        self.raw.update(await self._connection.call("POST", f"{self._path}/stop"))

    async def delete(self) -> None:
        """If its host is not answering, the charge ends but the state stays `deleting`, and `reason` says so."""
        self.raw.update(await self._connection.call("DELETE", self._path))

    async def set_network(self, mode: str | None = None, *, allow: Sequence[str] = ()) -> None:
        """`mode` is `open`, `none`, or `default` to follow the workspace. `allow` lists hosts. It applies at once."""
        body = {"mode": mode, "allow": [allow] if isinstance(allow, str) else list(allow)}
        self.raw.update(await self._connection.call("PUT", f"{self._path}/network", body))

    async def allow(self, hosts: Sequence[str]) -> None:
        """Adds to what the sandbox may reach now."""
        body = {"allow": [hosts] if isinstance(hosts, str) else list(hosts)}
        self.raw.update(await self._call("POST", "network/allow", body))

    async def ports(self) -> Sequence[Port]:
        """Lists the ports on which something listens, and those that are exposed."""
        return [Port(raw) for raw in (await self._call("GET", "ports"))["ports"]]

    async def expose(
        self,
        port: int,
        *,
        public: bool | None = None,
        expires: Lifetime | None = None,
        keep_host: bool | None = None,
    ) -> Preview:
        """Gives the port a `url`, which is private to those who may use the sandbox. None changes nothing.

        With `public`, `expires` is how long it is public. Without it, `url` is a share link that lasts so long.
        """
        body = to_request_body({"port": port, "public": public, "expires": expires, "keep_host": keep_host})
        return Preview(await self._call("POST", "previews", body))

    async def unexpose(self, port: int) -> Preview:
        return Preview(await self._call("DELETE", f"previews/{port:d}"))

    async def revoke_link(self, port: int, link_id: str) -> Preview:
        return Preview(await self._call("DELETE", f"previews/{port:d}/links/{path_segment(link_id)}"))

    async def set_access(
        self, *, only: Sequence[str] | None = None, start_on_connect: bool | None = None
    ) -> None:
        """`only` is "everyone", or the members who may use the sandbox besides admins. None changes nothing."""
        if isinstance(only, str) and only != "everyone":
            only = [only]
        body = {"only": only, "start_on_connect": start_on_connect}
        self.raw.update(await self._connection.call("PUT", f"{self._path}/access", body))

    async def ask_to_start(self) -> None:
        self.raw.update(await self._connection.call("POST", f"{self._path}/ask-to-start"))

    async def refusals(self) -> Sequence[BlockedConnection]:
        """Lists the connections that the network policy has blocked."""
        response = await self._connection.call("GET", f"{self._path}/refusals")
        return [BlockedConnection(raw) for raw in response["refusals"]]

    async def activity(self, *, cursor: str | None = None, limit: int = 100) -> AuditPage:
        return AuditPage(
            await self._connection.call("GET", f"{self._path}/activity", cursor=cursor, limit=limit)
        )

    async def metrics(self, seconds: int = 900) -> Sequence[Sample]:
        response = await self._connection.call("GET", f"{self._path}/metrics", seconds=seconds)
        return [Sample(raw) for raw in response["samples"]]

    async def exec(
        self,
        command: str | Sequence[PathName],
        *,
        stdin: Input | None = None,
        background: bool = False,
        keep_stdin: bool = False,
        on_stdout: TextCallback | None = None,
        on_stderr: TextCallback | None = None,
        **options: Unpack[ExecOptions],
    ) -> AsyncCommand:
        """Runs a shell line or a list of arguments, and waits. Cancelling the wait kills the command.

        With `background`, this returns once the command has started and has been sent any `stdin`. With
        `keep_stdin` too, the command's input stays open for its `send_input`.
        """
        if keep_stdin and not background:
            raise Invalid(
                "`keep_stdin` is for a background command. Give any other an iterator as its `stdin`."
            )
        if background:
            if on_stdout or on_stderr:
                raise Invalid("A background command takes no callbacks. Give them to its `wait`.")
            return await self._start_in_background(_request(command, options), stdin, keep_stdin)

        running = await self.stream(command, stdin=stdin, **options)
        try:
            return await running.wait(on_stdout=on_stdout, on_stderr=on_stderr)
        except SandglassError:
            raise
        except BaseException:
            await kill_abandoned(running)
            raise

    async def stream(
        self, command: str | Sequence[PathName], *, stdin: Input | None = None, **options: Unpack[ExecOptions]
    ) -> AsyncCommand:
        """Returns a command to iterate over. The command starts with the iteration, and waits for a slow reader."""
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
        """Opens a login shell on a terminal. Iterate over the result for the shell's output."""
        request = to_request_body(
            {"type": "terminal", "sandbox": self.id, "rows": rows, "columns": columns, "user": user}
        )
        return AsyncCommand.in_foreground(self._connection, request, chunks_of(stdin))

    async def terminals(self) -> Sequence[Terminal]:
        """Lists your own open terminals."""
        return [Terminal(raw) for raw in (await self._call("GET", "terminals"))["terminals"]]

    async def share_terminal(self, terminal_id: str, person: str, *, may_type: bool = False) -> TerminalShare:
        """Shows one of your terminals, with its recent output, to a colleague."""
        route = f"terminals/{path_segment(terminal_id)}/share"
        return TerminalShare(await self._call("PUT", route, {"person": person, "may_type": may_type}))

    async def commit(self, message: str, *, repository: PathName | None = None) -> AsyncCommand:
        """Commits every change under your git identity, and returns git's command once it has ended."""
        body = to_request_body({"message": message, "repository": repository})
        return await AsyncCommand(self._connection, await self._call("POST", "commit", body)).wait()

    async def push(self, *, repository: PathName | None = None) -> AsyncCommand:
        """Pushes the current branch, and returns git's command once it has ended."""
        body = to_request_body({"repository": repository})
        return await AsyncCommand(self._connection, await self._call("POST", "push", body)).wait()

    async def connect(
        self, port: int, sent: Input, *, on_output_end: Callable[[], object] | None = None
    ) -> AsyncCommand:
        """Connects to a port in the sandbox and sends `sent`. Iterate over the result for the reply.

        The connection ends once both sides have finished sending. If the service finishes first, `on_output_end`
        is called.
        """
        request = {"type": "connect", "sandbox": self.id, "port": port, "half_close": True}
        return AsyncCommand.in_foreground(self._connection, request, chunks_of(sent), on_output_end)

    async def command(self, command_id: str = "last") -> AsyncCommand:
        raw = await self._connection.call("GET", f"{self._path}/commands/{path_segment(command_id)}")
        return AsyncCommand(self._connection, raw)

    async def commands(self) -> Sequence[AsyncCommand]:
        response = await self._connection.pages(f"{self._path}/commands", "commands")
        return [AsyncCommand(self._connection, raw) for raw in response["commands"]]

    async def _start_in_background(
        self, request: dict[str, Any], stdin: Input | None, keep_stdin: bool
    ) -> AsyncCommand:
        takes_input = {"stdin": True} if keep_stdin or stdin is not None else {}
        started = AsyncCommand(self._connection, await self._call("POST", "commands", request | takes_input))
        if stdin is not None:
            try:
                await started.send_input(stdin, end=not keep_stdin)
            except Conflict:
                # A command may end without reading all of its input.
                await started.refresh()
                if started.state == "running":
                    await kill_abandoned(started)
                    raise
            except BaseException:
                # The command must not mistake a part of its input for all of it.
                await kill_abandoned(started)
                raise
        return started

    async def _wait_until_running(
        self, on_cancel: Callable[[], Awaitable[None]], on_log: LogCallback | None = None
    ) -> None:
        pause = FIRST_POLL_SECONDS
        try:
            if job_id := self.raw.get("image_job"):
                # The sandbox reports a failure too, once it has been cleared away.
                with contextlib.suppress(SandglassError):
                    await AsyncImageJob(self._connection, {"id": job_id}).wait(on_log)
            while self._is_changing_state:
                await asyncio.sleep(pause := min(pause * 1.5, QUEUE_POLL_SECONDS))
                await self._refresh_through_outage()
        except asyncio.CancelledError:
            await asyncio.shield(on_cancel())
            raise
        if self.state != "running":
            raise error_from({"code": self.refusal or "start_failed", "message": self.reason})

    async def _refresh_through_outage(self) -> None:
        """Retries during an outage, since a sandbox keeps running while the portal restarts."""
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
    def _is_changing_state(self) -> bool:
        """A failed start counts until it is cleaned up, so that the caller can then use the files or the name."""
        if self.state in ("pausing", "stopping", "deleting"):
            return not self.unreachable
        is_setting_up = self.cloning or (self.raw.get("devcontainer") or {}).get("state") == "setting_up"
        return self.state == "starting" or (self.state == "running" and is_setting_up)


async def kill_abandoned(command: AsyncCommand) -> None:
    """Kills a command that its caller has stopped waiting for, if it got as far as starting."""
    if command.raw:
        with contextlib.suppress(SandglassError):
            await command.kill()


def _request(command: str | Sequence[PathName], options: Mapping[str, Any]) -> dict[str, Any]:
    size = options.get("terminal")
    terminal = {"rows": size[0], "columns": size[1]} if isinstance(size, Sequence) else {} if size else None
    return {
        "command": command if isinstance(command, str) else to_json(list(command)),
        **to_request_body({**options, "terminal": terminal}),
    }
