"""Runs the system's programs."""

import asyncio
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from hypervisor.protocol.errors import HostError

# What follows it dies with its caller, and takes its mounts and its children along.
CONTAINED = ["setpriv", "--pdeathsig=KILL", "unshare", "--mount", "--pid", "--mount-proc", "--kill-child"]

# Their own threads, so that they never wait behind the deletion of a large disk.
_threads = ThreadPoolExecutor(max_workers=8, thread_name_prefix="program")


def run_blocking(*argv: str | Path, failure: str, **options: Any) -> str:
    """Returns its output. Its error begins with `failure`, and ends with what the program said."""
    result = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise HostError(f"{failure}: {result.stderr.strip()[-1000:]}")
    return str(result.stdout).strip()


def output_of(*argv: str) -> str:
    """Empty if the machine lacks the program."""
    if not shutil.which(argv[0]):
        return ""
    return subprocess.run(argv, capture_output=True, text=True, cwd="/", check=False).stdout


async def run_program(*argv: str, script: str = "") -> str:
    """Without holding up the daemon."""
    run = partial(run_blocking, *argv, failure=f"`{' '.join(argv)}` failed", input=script, timeout=60)
    work = asyncio.get_running_loop().run_in_executor(_threads, run)
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        # Whoever undoes this step must come after it.
        await asyncio.wait([work])
        raise
