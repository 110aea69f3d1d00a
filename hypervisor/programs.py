"""Runs one of the system's programs, without holding up the daemon."""

import asyncio
import subprocess
from concurrent.futures import ThreadPoolExecutor

from hypervisor.errors import HostError

# Their own threads, so that they never wait behind the deletion of a large disk.
_threads = ThreadPoolExecutor(max_workers=8, thread_name_prefix="program")


async def run_program(*argv: str, script: str = "") -> str:
    def run() -> subprocess.CompletedProcess[str]:
        return subprocess.run(argv, input=script, capture_output=True, text=True, timeout=60, check=False)

    work = asyncio.get_running_loop().run_in_executor(_threads, run)
    try:
        result = await asyncio.shield(work)
    except asyncio.CancelledError:
        # Whoever undoes this step must come after it.
        await asyncio.wait([work])
        raise

    if result.returncode:
        raise HostError(f"`{' '.join(argv)}` failed: {result.stderr.strip()}")
    return result.stdout
