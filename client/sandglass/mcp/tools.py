"""The tools. Their docstrings are what a model reads. No tool touches this machine's files."""

import base64
import binascii
import json
from typing import Annotated, Any, Literal

from pydantic import Field

from sandglass.aio.client import AsyncClient
from sandglass.aio.sandbox import AsyncSandbox
from sandglass.errors import Invalid
from sandglass.mcp import pages
from sandglass.values import checked_duration

MAX_LISTED = 50

Name = Annotated[str, Field(description="The sandbox's name or id.")]
FilePath = Annotated[
    str,
    Field(
        description="A path in the sandbox. A relative path starts at its `workdir`, and ~ is its user's home."
    ),
]
Offset = Annotated[int, Field(ge=0, description="Where to start reading, in bytes.")]
# Many clients give up on a call after a minute.
Wait = Annotated[float, Field(ge=0, le=600, description="How long to wait for the command to end.")]
Encoding = Literal["text", "base64"]


async def create_sandbox(
    name: str | None = None,
    size: Annotated[str | None, Field(description="A size from `list_sandboxes`, like 2vcpu-8gb.")] = None,
    ttl: Annotated[
        str, Field(description="The sandbox and its files are deleted after this long. At most 8h.")
    ] = "1h",
    idle_stop: Annotated[
        str, Field(description="The sandbox stops after this long without a command.")
    ] = "15m",
    repo: Annotated[str | None, Field(description="A git URL to clone into /workspace.")] = None,
    branch: Annotated[str | None, Field(description="The sandbox can push only to this branch.")] = None,
    snapshot: str | None = None,
    image: Annotated[
        str | None,
        Field(description="A container image, like python:3.13. The default is Debian with common tools."),
    ] = None,
    devcontainer: Annotated[bool, Field(description="Use the repository's devcontainer.json.")] = False,
    network: Literal["open", "none"] | None = None,
    env: dict[str, str] | None = None,
) -> str:
    """Create a Linux sandbox, and wait until it runs. It costs money until it is stopped or deleted."""
    sandbox = await AsyncSandbox.create(
        name=name,
        size=size,
        ttl=checked_duration(ttl, "ttl"),
        idle_stop=checked_duration(idle_stop, "idle_stop"),
        repo=repo,
        branch=branch,
        snapshot=snapshot,
        image=image,
        devcontainer=devcontainer,
        network=network,
        env=env,
    )
    return json.dumps(_summary(sandbox))


async def list_sandboxes(name_contains: str = "") -> str:
    """List the newest sandboxes, and the available sizes with their prices."""
    found = [sandbox for sandbox in await AsyncSandbox.list() if name_contains.lower() in sandbox.name]
    sizes = [
        {"name": s.name, "price_per_hour": s.raw["price_per_hour"]}
        for s in await AsyncClient().sizes()
        if s.available
    ]
    listing = json.dumps({"sandboxes": [_summary(sandbox) for sandbox in found[:MAX_LISTED]], "sizes": sizes})
    if len(found) > MAX_LISTED:
        return f"{listing}\n[Cut: there are {len(found) - MAX_LISTED} more. Narrow it with `name_contains`.]"
    return listing


async def exec(
    sandbox: Name,
    command: Annotated[
        str, Field(description="A shell line. It runs as the sandbox's `user`, with no input.")
    ],
    cwd: FilePath = ".",
    wait_seconds: Wait = 45,
    timeout_seconds: Annotated[
        float, Field(gt=0, description="The command is killed after this long.")
    ] = 1800,
) -> str:
    """Run a command, and return its output and exit code. A command that outlasts the wait keeps running."""
    box = await AsyncSandbox.named(sandbox)
    running = await box.exec(command, background=True, cwd=cwd, timeout=timeout_seconds)
    return await pages.head_and_tail(running, wait_seconds=wait_seconds)


async def read_output(
    sandbox: Name, command_id: str = "last", offset: Offset = 0, wait_seconds: Wait = 10
) -> str:
    """Read a command's output from an offset, while it runs or afterwards."""
    command = await (await AsyncSandbox.named(sandbox)).command(command_id)
    return await pages.page(command, offset=offset, wait_seconds=wait_seconds)


async def kill_command(sandbox: Name, command_id: str) -> str:
    """Kill a command, and every process that it started."""
    command = await (await AsyncSandbox.named(sandbox)).command(command_id)
    await command.kill()
    if command.state == "running":
        return "The command was sent SIGKILL, and has not ended yet."
    return f"The command has ended ({command.state})."


async def upload(sandbox: Name, path: FilePath, content: str, encoding: Encoding = "text") -> str:
    """Write a file. An existing file keeps its mode and owner. Missing folders are created."""
    try:
        data = (
            content.encode()
            if encoding == "text"
            else base64.b64decode("".join(content.split()), validate=True)
        )
    except (binascii.Error, ValueError):
        raise Invalid(f"The content is not valid as {encoding}.") from None
    await (await AsyncSandbox.named(sandbox)).upload(path, data)
    return f"Wrote {len(data):,} bytes to {path}."


async def download(sandbox: Name, path: FilePath, offset: Offset = 0, encoding: Encoding = "text") -> str:
    """Read a file from an offset, or list a folder. It works while the sandbox is stopped too."""
    box = await AsyncSandbox.named(sandbox)
    if (info := await box.describe(path)).kind == "folder":
        names = [ascii(entry["name"])[1:-1] + "/" * (entry["kind"] == "folder") for entry in info.entries]
        return "\n".join(
            [*names, "[Cut: there are more. List them with `exec`.]" if info.has_more else "[A folder.]"]
        )

    limit = pages.PAGE_BYTES if encoding == "text" else pages.PAGE_BYTES // 4 * 3
    data = await box.download(path, start=offset, length=limit + 1)

    if encoding == "base64":
        text, shown = base64.b64encode(data[:limit]).decode(), limit
    elif b"\0" in data[:limit]:
        raise Invalid(f"{path} is not text. Read it with encoding=base64.")
    else:
        text, shown = (
            pages.whole_characters(data[:limit])
            if len(data) > limit
            else (data.decode(errors="replace"), limit)
        )
    if len(data) > limit:
        return (
            f"{text}\n[Cut: the file has {info.size:,} bytes. "
            f"To read on, call `download` with offset={offset + shown}.]"
        )
    return text or "[Nothing: the file ends before that offset, or is empty.]"


async def start_sandbox(sandbox: Name) -> str:
    """Start a stopped sandbox, with its files as they were. It then costs money again."""
    await (box := await AsyncSandbox.named(sandbox)).start()
    return json.dumps(_summary(box))


async def pause_sandbox(sandbox: Name) -> str:
    """Pause a sandbox, which keeps its running processes and ends its charge. `start_sandbox` resumes it."""
    await (box := await AsyncSandbox.named(sandbox)).pause()
    return json.dumps(_summary(box))


async def fork_sandbox(sandbox: Name, count: Annotated[int, Field(ge=1, le=100)] = 1) -> str:
    """Copy a sandbox with its files and running processes, to try several things from one state. Each costs money."""
    forks = await (await AsyncSandbox.named(sandbox)).fork(count)
    return json.dumps({"sandboxes": [_summary(fork) for fork in forks]})


async def stop_sandbox(sandbox: Name) -> str:
    """Stop a sandbox. Its processes end, its files are kept, and running time is no longer billed."""
    await (box := await AsyncSandbox.named(sandbox)).stop()
    return json.dumps(_summary(box))


async def delete_sandbox(sandbox: Name) -> str:
    """Delete a sandbox and all of its files permanently."""
    await (box := await AsyncSandbox.named(sandbox)).delete()
    return json.dumps(_summary(box))


async def balance() -> str:
    """Show the workspace's credit. A token may have a lower spend cap of its own."""
    return json.dumps((await AsyncClient().balance()).raw)


def _summary(sandbox: AsyncSandbox) -> dict[str, Any]:
    names = (
        "name",
        "state",
        "reason",
        "memory_note",
        "size",
        "image",
        "user",
        "workdir",
        "repo",
        "branch",
        "expires_at",
        "cost",
    )
    return {name: sandbox.raw[name] for name in names if sandbox.raw.get(name) is not None}
