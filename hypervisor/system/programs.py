"""Runs the system's programs."""

import asyncio
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from hypervisor.protocol.errors import HostError

# A program run with this prefix dies with its caller, and its mounts and children go with it.
CONTAINED = ["setpriv", "--pdeathsig=KILL", "unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]

# Programs have their own threads, so that they never wait behind the deletion of a large disk.
_threads = ThreadPoolExecutor(max_workers=8, thread_name_prefix="program")


def run_blocking(*argv: str | Path, failure: str, **options: Any) -> str:
    """Returns the program's output. If the program fails, raises HostError with `failure` and its stderr."""
    result = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise HostError(f"{failure}: {result.stderr.strip()[-1000:]}")
    return str(result.stdout).strip()


def output_of(*argv: str) -> str:
    """Returns the program's output, or an empty string if the program is not installed."""
    if not shutil.which(argv[0]):
        return ""
    return subprocess.run(argv, capture_output=True, text=True, cwd="/", check=False).stdout


async def run_program(*argv: str, script: str = "") -> str:
    """Runs a program on a thread, so that the daemon's event loop is not blocked."""
    run = partial(run_blocking, *argv, failure=f"`{' '.join(argv)}` failed", input=script, timeout=60)
    return await _to_the_end(asyncio.get_running_loop().run_in_executor(_threads, run))


async def run_at_length(*argv: str, failure: str, **options: Any) -> str:
    """Like `run_program`, for a program that may take minutes."""
    with ThreadPoolExecutor(max_workers=1) as thread:
        run = partial(run_blocking, *argv, failure=failure, stdin=subprocess.DEVNULL, **options)
        return await _to_the_end(asyncio.get_running_loop().run_in_executor(thread, run))


async def _to_the_end(work: asyncio.Future[str]) -> str:
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        # Wait for the program, so that the caller's cleanup cannot run before the step that it undoes.
        await asyncio.wait([work])
        raise
