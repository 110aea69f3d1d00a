"""`sandglass sandboxes ssh`, and the two subcommands that connect OpenSSH to the SSH gateway."""

import contextlib
import os
import re
import shlex
import socket
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import typer

from sandglass.blocking.client import Client
from sandglass.cli.display import print_json
from sandglass.cli.foreground import standard_input, write_all
from sandglass.cli.options import Json, SandboxId, User
from sandglass.cli.terminal import run_terminal
from sandglass.errors import Invalid, Unreachable
from sandglass.login import login_path
from sandglass.transport.stream import CHUNK_BYTES

app = typer.Typer()

# ssh always names a user. This name stands for the one that the sandbox's image has.
IMAGE_USER = "image-user"


@app.command()
def ssh(id: SandboxId, user: User = None) -> None:
    """Open a shell in a sandbox. No SSH key is needed."""
    raise typer.Exit(run_terminal(id, user))


@app.command("ssh-config")
def ssh_config(json: Json = False) -> None:
    """Print a block to add to ~/.ssh/config.

    With that block, `ssh NAME.sandglass` connects to the sandbox NAME. So do scp, sftp and rsync.
    """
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
    print(config_block([*program, gateway.host, str(gateway.port), gateway.workspace], alias, known_hosts))


def config_block(
    proxy: list[str], alias: str, known_hosts: str, *, on_windows: bool = os.name == "nt"
) -> str:
    # OpenSSH for Windows runs the proxy without a shell, and knows only double quotes.
    command = subprocess.list2cmdline(proxy) if on_windows else shlex.join(proxy)
    if on_windows:
        known_hosts = known_hosts.replace("\\", "/")
    lines = [
        "Host *.sandglass",
        f"User {IMAGE_USER}",
        f"ProxyCommand {command.replace('%', '%%')} %r@%n",
        f"HostKeyAlias {alias}",
        'UserKnownHostsFile "{}"'.format(known_hosts.replace("%", "%%")),
    ]
    return "\n    ".join(lines)


@app.command("ssh-proxy", hidden=True)
def ssh_proxy(host: str, port: int, workspace: str, name: str) -> None:
    """OpenSSH's ProxyCommand. It tells the gateway the user and the sandbox, and then relays ssh's bytes."""
    folder = ":~" if _is_scp_from_home(name.rpartition("@")[2]) else ""
    try:
        gateway = socket.create_connection((host, port))
    except OSError as error:
        message = f"The SSH gateway did not answer at {host}:{port} ({error.strerror}). Ask the operator."
        raise Unreachable(message) from None

    with gateway:
        gateway.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        target = name.removeprefix(f"{IMAGE_USER}@").removesuffix(".sandglass")
        gateway.sendall(f"SANDGLASS {target}.{workspace}{folder}\n".encode())

        def send() -> None:
            with contextlib.suppress(OSError):
                for data in standard_input():
                    gateway.sendall(data)
                gateway.shutdown(socket.SHUT_WR)

        threading.Thread(target=send, daemon=True).start()
        with contextlib.suppress(ConnectionError):
            while data := gateway.recv(CHUNK_BYTES):
                write_all(1, data)


def _is_scp_from_home(host: str) -> bool:
    """scp sends `~/x` as `x`, which would mean /workspace/x. Only scp's command line tells the two apart."""
    import psutil

    arguments: list[str] = []
    with contextlib.suppress(psutil.Error):
        # Between scp and this process are ssh and, at most, a shell and a launcher.
        for parent in psutil.Process().parents()[:4]:
            if parent.name().removesuffix(".exe") == "scp":
                arguments = parent.cmdline()
                break

    relative = re.compile(rf"(?:[^@/]*@)?{re.escape(host)}:(?:(~)(?:/|$)|(?![/~]))")
    from_home = {bool(match[1]) for argument in arguments if (match := relative.match(argument))}
    if len(from_home) > 1:
        raise Invalid(f"One scp cannot start both at ~ and at /workspace in {host}. Give full paths.")
    return True in from_home
