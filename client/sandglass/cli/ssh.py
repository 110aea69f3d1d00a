"""`sandglass sandboxes ssh`, and the way from OpenSSH to the gateway."""

import contextlib
import os
import shlex
import socket
import sys
import threading
from urllib.parse import urlsplit

import typer

from sandglass.blocking import Client
from sandglass.cli.display import print_json
from sandglass.cli.foreground import standard_input, write_all
from sandglass.cli.options import Json, SandboxId
from sandglass.cli.terminal import run_terminal
from sandglass.errors import Unreachable
from sandglass.login import login_path
from sandglass.stream import CHUNK_BYTES

app = typer.Typer()


@app.command()
def ssh(id: SandboxId) -> None:
    """Open a shell in a sandbox. It needs no key."""
    raise typer.Exit(run_terminal(id))


@app.command("ssh-config")
def ssh_config(json: Json = False) -> None:
    """Print a block for ~/.ssh/config. Under it, `ssh NAME.sandglass` reaches that sandbox."""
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

    program = [sys.executable, "-m", "sandglass", "sandboxes", "ssh-proxy"]
    proxy = shlex.join([*program, gateway.host, str(gateway.port), gateway.workspace])
    lines = [
        f"ProxyCommand {proxy.replace('%', '%%')} %n",
        f"HostKeyAlias {alias}",
        f'UserKnownHostsFile "{known_hosts}"',
    ]
    print("Host *.sandglass", *lines, sep="\n    ")


@app.command("ssh-proxy", hidden=True)
def ssh_proxy(host: str, port: int, workspace: str, name: str) -> None:
    """Tells the gateway which sandbox is meant, and then carries ssh's bytes."""
    try:
        gateway = socket.create_connection((host, port))
    except OSError as error:
        message = f"The SSH gateway did not answer at {host}:{port} ({error.strerror}). Ask the operator."
        raise Unreachable(message) from None

    with gateway:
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
