"""`sandglass sandboxes`: terminals, copying, ports and SSH. And `sandglass ssh-keys`."""

import asyncio
import contextlib
import os
import re
import shlex
import socket
import sys
import threading
from collections.abc import AsyncIterator
from typing import Annotated
from urllib.parse import urlsplit

import typer

from sandglass.blocking import Client, Sandbox
from sandglass.bridge import run
from sandglass.cli.display import conclude, print_json, print_table, progress, remark
from sandglass.cli.foreground import standard_input, write_all
from sandglass.cli.options import Json, SandboxId, read_text
from sandglass.cli.terminal import run_terminal
from sandglass.errors import Invalid, SandglassError
from sandglass.login import login_path
from sandglass.sandbox import AsyncSandbox
from sandglass.stream import CHUNK_BYTES, Output

app = typer.Typer()
keys = typer.Typer(help="The public keys that SSH accepts for you.", no_args_is_help=True)

# One letter before the colon is a Windows drive.
_REMOTE = re.compile(r"([A-Za-z0-9-]{2,}|[A-Za-z0-9](?!:\\)):(.*)", re.DOTALL)


@app.command()
def ssh(id: SandboxId) -> None:
    """Open a shell in a sandbox. It needs no key."""
    raise typer.Exit(run_terminal(id))


@app.command()
def cp(source: str, target: str, json: Json = False) -> None:
    """Copy a file or folder. The sandbox's side is ID:PATH."""
    from sandglass.copying import copy_in, copy_out

    outgoing, incoming = _REMOTE.fullmatch(source), _REMOTE.fullmatch(target)
    with progress(f"Copying {source}"):
        if incoming and not outgoing:
            place = copy_in(Sandbox.named(incoming[1]), source, incoming[2])
        elif outgoing and not incoming:
            place = copy_out(Sandbox.named(outgoing[1]), outgoing[2], target)
        else:
            raise Invalid("Exactly one side must be in a sandbox, like `cp notes.txt my-box:/workspace/`.")
    if json:
        print_json({"path": place})


@app.command()
def forward(id: SandboxId, ports: Annotated[str, typer.Argument(metavar="LOCAL:REMOTE")]) -> None:
    """Reach a port in a sandbox from this machine's loopback, until Ctrl-C."""
    match = re.fullmatch(r"(?:([0-9]{1,5}):)?([0-9]{1,5})", ports)
    if not match or max(local := int(match[1] or match[2]), remote := int(match[2])) > 65535 or not remote:
        raise Invalid(f"{ports!r} is not a pair of ports. Write it like 8080:3000.")
    run(_forward(id, local, remote))


async def _forward(sandbox_id: str, local: int, remote: int) -> None:
    sandbox = await AsyncSandbox.get(sandbox_id)

    async def incoming(reader: asyncio.StreamReader) -> AsyncIterator[bytes]:
        while data := await reader.read(CHUNK_BYTES):
            yield data

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tunnel = await sandbox.connect(remote, incoming(reader))
        try:
            async with contextlib.aclosing(tunnel.output()) as events:
                async for event in events:
                    writer.write(event.data if isinstance(event, Output) else b"")
                    await writer.drain()
        except SandglassError as error:
            remark(f"sandglass: {error.message}")
        except OSError:
            with contextlib.suppress(SandglassError, AttributeError):
                await tunnel.kill("HUP")
        finally:
            writer.close()

    server = await asyncio.start_server(carry, "127.0.0.1", local)
    remark(
        f"127.0.0.1:{server.sockets[0].getsockname()[1]} leads to port {remote} in {sandbox.name}. Ctrl-C ends it."
    )
    await server.serve_forever()


@app.command("ssh-config")
def ssh_config(json: Json = False) -> None:
    """Print a block for ~/.ssh/config, under which `ssh NAME.sandglass` reaches that sandbox."""
    client = Client()
    gateway = client.ssh_gateway()
    if json:
        print_json(gateway.raw)
        return

    alias = f"sandglass-{urlsplit(client.login.url).hostname}-{gateway.port}".replace(":", "-")
    known_hosts = os.path.join(os.path.dirname(login_path()), f"{alias}.known_hosts")
    os.makedirs(os.path.dirname(known_hosts), mode=0o700, exist_ok=True)
    with open(known_hosts, "w", encoding="utf-8") as file:
        file.write(f"{alias} {gateway.host_key}\n")

    proxy = shlex.join(
        [
            sys.executable,
            "-m",
            "sandglass",
            "sandboxes",
            "ssh-proxy",
            gateway.host,
            str(gateway.port),
            gateway.workspace,
        ]
    )
    lines = [
        f"ProxyCommand {proxy.replace('%', '%%')} %n",
        f"HostKeyAlias {alias}",
        f'UserKnownHostsFile "{known_hosts}"',
    ]
    print("Host *.sandglass", *lines, sep="\n    ")


@app.command("ssh-proxy", hidden=True)
def ssh_proxy(host: str, port: int, workspace: str, name: str) -> None:
    """Tells the gateway which sandbox is meant, and then carries ssh's bytes."""
    with socket.create_connection((host, port)) as gateway:
        gateway.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        gateway.sendall(f"SANDGLASS {name.removesuffix('.sandglass')}.{workspace}\n".encode())

        def send() -> None:
            with contextlib.suppress(OSError):
                for data in standard_input():
                    gateway.sendall(data)
                gateway.shutdown(socket.SHUT_WR)

        threading.Thread(target=send, daemon=True).start()
        with contextlib.suppress(ConnectionError):
            while data := gateway.recv(CHUNK_BYTES):
                write_all(1, data)


@keys.command()
def add(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="Like ~/.ssh/id_ed25519.pub, or - for stdin.")],
    json: Json = False,
) -> None:
    """Add a public key to your account."""
    text = read_text(file)
    if "PRIVATE KEY" in text or "PuTTY-User-Key" in text:
        raise Invalid("That is a private key, and it was not sent. Give the file that ends in .pub.")

    key = Client().add_ssh_key(text)
    conclude(key, f"Added {key.fingerprint}.", json=json)


@keys.command("list")
def list_keys(json: Json = False) -> None:
    """List your keys."""
    found = Client().ssh_keys()
    if json:
        print_json({"ssh_keys": [key.raw for key in found]})
    else:
        print_table(["id", "name", "fingerprint"], [(key.id, key.name, key.fingerprint) for key in found])


@keys.command()
def remove(id: str, json: Json = False) -> None:
    """Remove a key."""
    key = Client().remove_ssh_key(id)
    conclude(key, f"Removed {key.fingerprint}.", json=json)
