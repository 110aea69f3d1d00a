"""Measures how soon a terminal echoes a key, under gVisor."""

import asyncio
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

from benchmarks.support.baselines import OpenSsh, openssh
from benchmarks.support.comparison import Comparison, p95
from benchmarks.support.installation import OVERCOMMITTED, RunningInstallation, running
from sandglass import AsyncClient, AsyncSandbox, Output

KEYS = 300
IDLE_TERMINALS = 100
PAUSE_SECONDS = 0.02

# A program in the sandbox does the echoing, as a shell would, so each key makes the whole round trip.
_ECHO = "stty raw -echo; echo RE''ADY; exec cat"


class Terminal:
    def __init__(self, send: Callable[[bytes], object], receive: Callable[[], Awaitable[bytes]]) -> None:
        self._send, self._receive = send, receive

    async def wait_until_ready(self) -> "Terminal":
        seen = b""
        while b"READY\n" not in seen:
            seen += await self._receive()
        return self

    async def press(self) -> float:
        await asyncio.sleep(PAUSE_SECONDS)
        began = time.perf_counter()
        self._send(b"x")
        assert await self._receive() == b"x"
        return time.perf_counter() - began


def echo() -> Iterator[Comparison]:
    with running("gvisor", **OVERCOMMITTED) as live, openssh() as ssh:
        yield from asyncio.run(_measure(live, ssh))


async def _measure(live: RunningInstallation, ssh: OpenSsh) -> list[Comparison]:
    client = AsyncClient(live.environment["SANDGLASS_URL"], live.environment["SANDGLASS_TOKEN"])
    async with AsyncExitStack() as stack:
        box, crowded = [
            await stack.enter_async_context(await AsyncSandbox.create(client=client)) for _ in range(2)
        ]
        ours, theirs = await _open(stack, box), await _open_ssh(stack, ssh)
        live.wait_until_quiet()
        pairs = [(await ours.press(), await theirs.press()) for _ in range(KEYS)]
        quiet = [pair[0] for pair in pairs]

        for _ in range(IDLE_TERMINALS):
            await _open(stack, crowded)
        flood = _flood(live, box.name)
        stack.callback(flood.kill)
        await asyncio.sleep(3)
        loaded = [await ours.press() for _ in range(KEYS)]
        assert flood.poll() is None

    return [
        Comparison("Keystroke echo", "OpenSSH", 3, quiet, [pair[1] for pair in pairs]),
        Comparison(
            "Keystroke echo p95, 100 idle terminals and one flooding",
            "Quiet",
            5,
            loaded,
            quiet,
            statistic=p95,
        ),
    ]


async def _open(stack: AsyncExitStack, box: AsyncSandbox) -> Terminal:
    keys = asyncio.Queue[bytes]()

    async def typed() -> AsyncIterator[bytes]:
        yield f"{_ECHO}\n".encode()
        while True:
            yield await keys.get()

    async def receive() -> bytes:
        event = await anext(events)
        assert isinstance(event, Output)
        return event.data

    events = await stack.enter_async_context(aclosing((await box.terminal(stdin=typed())).output()))
    return await Terminal(keys.put_nowait, receive).wait_until_ready()


async def _open_ssh(stack: AsyncExitStack, ssh: OpenSsh) -> Terminal:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = await asyncio.create_subprocess_exec(*ssh.argv("-tt", "peer", _ECHO), **pipes)  # type: ignore[arg-type]
    stack.push_async_callback(process.wait)
    stack.callback(process.kill)
    keyboard, screen = process.stdin, process.stdout
    assert keyboard
    assert screen
    return await Terminal(keyboard.write, lambda: screen.read(4096)).wait_until_ready()


def _flood(live: RunningInstallation, sandbox: str) -> subprocess.Popen[bytes]:
    """Runs `yes` in another terminal of the sandbox. A separate process reads the output, so it never falls behind."""
    program = (
        "import sys, sandglass\nfor _ in sandglass.Sandbox.named(sys.argv[1]).terminal(stdin='yes\\n'): pass"
    )
    return subprocess.Popen([Path(sys.executable), "-c", program, sandbox], env=live.environment)
