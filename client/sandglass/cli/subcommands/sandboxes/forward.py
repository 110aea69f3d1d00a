"""`sandglass sandboxes forward`."""

import asyncio
import contextlib
import re
import sys
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

import typer

from sandglass.aio.sandbox import AsyncSandbox
from sandglass.blocking.bridge import run
from sandglass.cli.display import print_notice
from sandglass.cli.options import SandboxId
from sandglass.errors import Invalid, SandglassError
from sandglass.transport.stream import CHUNK_BYTES, Output

app = typer.Typer()

BACKLOG = 2048
OPEN_FILES = 8192


@app.command()
def forward(
    id: SandboxId,
    ports: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[LOCAL:REMOTE]...",
            help="The local port and the sandbox's port, like 8080:3000. One number means both.",
        ),
    ] = None,
) -> None:
    """Forward local ports to ports in a sandbox.

    Each local port listens on 127.0.0.1 until you press Ctrl-C. Without any, this forwards a dev container's ports.
    """
    pairs = list(map(_pair, ports or ()))
    _allow_many_files()
    run(_forward_all(id, pairs))


def _pair(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", text)
    if not match or max(local := int(match[1] or match[2]), remote := int(match[2])) > 65535 or not remote:
        raise Invalid(f"{text!r} is not a pair of ports. Write it like 8080:3000.")
    return local, remote


async def _forward_all(sandbox_id: str, pairs: list[tuple[int, int]]) -> None:
    sandbox = await AsyncSandbox.get(sandbox_id)
    if not pairs and not (sandbox.devcontainer and sandbox.devcontainer.ports):
        raise Invalid(f"{sandbox.name} lists no ports of its own. Give one, like 8080:3000.")
    own = [(port, port) for port in sandbox.devcontainer.ports] if not pairs and sandbox.devcontainer else []
    await asyncio.gather(*(_forward(sandbox, local, remote) for local, remote in pairs or own))


async def _forward(sandbox: AsyncSandbox, local: int, remote: int) -> None:
    async def incoming(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
        while data := await reader.read(CHUNK_BYTES):
            yield data

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tunnel = await sandbox.connect(
            remote, incoming(reader), on_output_end=partial(_finish_sending, writer)
        )
        try:
            async with contextlib.aclosing(tunnel.output()) as events:
                async for event in events:
                    writer.write(event.data if isinstance(event, Output) else b"")
                    await writer.drain()
        except SandglassError as error:
            print_notice(f"sandglass: {error.message}")
        except OSError:
            # The local program has gone, and leaving the loop has closed the connection in the sandbox.
            pass
        finally:
            writer.close()

    server = await asyncio.start_server(relay, "127.0.0.1", local, backlog=BACKLOG)
    port = server.sockets[0].getsockname()[1]
    print_notice(f"127.0.0.1:{port} forwards to port {remote} in {sandbox.name}. Press Ctrl-C to stop.")
    await server.serve_forever()


def _finish_sending(writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        writer.write_eof()


def _allow_many_files() -> None:
    """Each connection takes two descriptors, and many systems allow only 256 or 1,024 until a program asks."""
    if sys.platform != "win32":
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            wanted = OPEN_FILES if most == resource.RLIM_INFINITY else min(most, OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))
