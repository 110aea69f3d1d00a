"""Accepts SSH connections, and turns each channel into a stream through the same actions as the API.

The SSH user name is the target, written as `[USER@]NAME[.WORKSPACE]`. A single `ssh_config` block cannot put the host
name into the user name, so a client may instead send the line `SANDGLASS TARGET` before anything else. With `:~`
after the target, SFTP starts in the user's home folder.
"""

import asyncio
import contextlib
import socket
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import asyncssh
from django.conf import settings
from django.urls import reverse

from common.errors import ApiError
from common.threads import at_once_or_in_thread, in_thread
from sandboxes.access import find_sandbox_for_use
from sandboxes.commands.invocations import Invocation
from sandboxes.commands.streams import CommandStream
from sandboxes.hosts.streams import Needs, run_action
from sandboxes.ports.actions import open_port
from sandboxes.ssh.identity import private_key
from sandboxes.ssh.sessions import Action, Forward, Session
from workspaces.auth.actors import Actor, find_actor, limit_requests
from workspaces.auth.authentication import cached_actor
from workspaces.auth.revocation import Guard
from workspaces.ssh_keys.actions import usable_key

MAX_CONNECTIONS = 1000
LOGIN_SECONDS = 30
# Some clients send nothing until the server has spoken, so the wait for a preamble is limited.
PREAMBLE_SECONDS = 1

_PREAMBLE = b"SANDGLASS "


class Target(NamedTuple):
    user: str
    sandbox: str
    workspace: str
    sftp_folder: str

    @classmethod
    def parse(cls, text: str) -> "Target":
        user, _, names = text.removesuffix(":~").rpartition("@")
        sandbox, _, workspace = names.partition(".")
        return cls(user, sandbox, workspace, "~" if text.endswith(":~") else "")


class Caller(asyncssh.SSHServer):
    def __init__(self, preamble: str) -> None:
        self._preamble = preamble
        self._user_id: int | None = None
        self._guard: Guard | None = None
        self._has_advised = False

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn
        self._address = conn.get_extra_info("peername")[0]

    def connection_lost(self, exc: Exception | None) -> None:
        if self._guard:
            self._guard.release()

    def public_key_auth_supported(self) -> bool:
        return True

    async def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        """A client may ask about keys that it does not hold, so a connection accepts the keys of only one user."""
        try:
            user = (await in_thread(usable_key, key.get_fingerprint())).user
        except ApiError:
            return False

        self._user_id = self._user_id or user.pk
        if user.pk == self._user_id:
            self._fingerprint = key.get_fingerprint()
        return user.pk == self._user_id

    def kbdint_auth_supported(self) -> bool:
        return True

    def get_kbdint_challenge(self, username: str, lang: str, submethods: str) -> bool:
        """Never authenticates anyone.

        A client tries this method after its keys fail, so this is when to explain why.
        """
        if not self._has_advised:
            page = settings.PUBLIC_URL + reverse("ssh_keys")
            self._connection.send_auth_banner(f"Sandglass knows none of your keys. Add one at {page}\n")
        self._has_advised = True
        return False

    def auth_completed(self) -> None:
        self._signed_with = self._fingerprint
        self._target = Target.parse(self._preamble or self._connection.get_extra_info("username"))
        self._watching = asyncio.create_task(self._watch())

    def session_requested(self) -> Session:
        return Session(self._start, self._target.sftp_folder)

    async def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> Forward:
        try:
            return Forward(await self._open(partial(open_port, host=dest_host, port=dest_port), "nothing"))
        except ApiError as error:
            raise asyncssh.ChannelOpenError(asyncssh.OPEN_CONNECT_FAILED, error.message) from None

    async def _start(self, action: Action, invocation: Invocation) -> CommandStream:
        invocation = replace(invocation, user=self._target.user, over_ssh=True, stdin=True, foreground=True)
        return await self._open(partial(action, invocation=invocation), "database")

    async def _open(self, action: Action, needs: Needs) -> CommandStream:
        actor = await at_once_or_in_thread(self._find_actor)
        await at_once_or_in_thread(limit_requests, actor)
        sandbox = await at_once_or_in_thread(find_sandbox_for_use, actor, self._target.sandbox)
        # The connection stays with this sandbox, even if it is renamed and another takes its name.
        self._target = self._target._replace(sandbox=str(sandbox.id))
        stream = await run_action(action, actor, sandbox, needs=needs)
        await self._watch()
        return await stream.open()

    async def _watch(self) -> None:
        """Starts watching for lost access. A user who has no access at all gets the error from their first session."""
        with contextlib.suppress(ApiError):
            if self._guard is None:
                actor = await in_thread(self._permitted_actor)
                if self._guard is None and not self._connection.is_closed():
                    self._guard = Guard(actor, self._permitted_actor, self._end)

    def _permitted_actor(self) -> Actor:
        find_sandbox_for_use(actor := self._find_actor(), self._target.sandbox)
        return actor

    def _find_actor(self) -> Actor:
        """Checks the key and the role again whenever anything has been revoked."""
        workspace, address = self._target.workspace, self._address

        def find() -> Actor:
            key = usable_key(self._signed_with)
            return find_actor(key.user, workspace, address=address, proofs=key.proofs)

        return cached_actor((self._signed_with, workspace, address), find)

    def _end(self, error: ApiError) -> None:
        self._connection.disconnect(asyncssh.DISC_BY_APPLICATION, error.message)


async def serve(listener: socket.socket) -> None:
    options = asyncssh.SSHServerConnectionOptions(
        server_host_keys=[await in_thread(private_key)],
        encoding=None,
        line_editor=False,
        agent_forwarding=False,
        gss_host=None,
        login_timeout=LOGIN_SECONDS,
        keepalive_interval=30,
        compression_algs=None,
    )
    callers: set[asyncio.Task[None]] = set()
    listener.setblocking(False)
    while True:
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        if len(callers) >= MAX_CONNECTIONS:
            connection.close()
            continue
        callers.add(task := asyncio.create_task(_serve_one(connection, options)))
        task.add_done_callback(callers.discard)


async def _serve_one(connection: socket.socket, options: asyncssh.SSHServerConnectionOptions) -> None:
    with connection, contextlib.suppress(OSError, asyncssh.Error):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        preamble = await _read_preamble(connection)
        served = await asyncssh.run_server(
            connection, options=options, server_factory=lambda: Caller(preamble)
        )
        await served.wait_closed()


async def _read_preamble(connection: socket.socket) -> str:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, readable.set)
    try:
        await asyncio.wait_for(readable.wait(), PREAMBLE_SECONDS)
    except TimeoutError:
        return ""
    finally:
        loop.remove_reader(connection)

    line, is_whole, _ = connection.recv(256, socket.MSG_PEEK).partition(b"\n")
    if not (is_whole and line.startswith(_PREAMBLE)):
        return ""
    connection.recv(len(line) + 1)
    return line.removeprefix(_PREAMBLE).decode(errors="replace").strip()
