"""Installs Node.js into a guest tree from conda-forge, since Debian 13's is too old.

Run as `python -m hypervisor.runtime.node TREE CACHE`.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler

from hypervisor.runtime.recipe import NODE_SPEC

PREFIX = "/opt/node"


async def install(tree: Path, cache: Path) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [NODE_SPEC],
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        tree / PREFIX.lstrip("/"),
        alternative_target_prefix=PREFIX,
        cache_dir=cache / "packages",
        show_progress=False,
    )

    for program in ("node", "npm", "npx"):
        (tree / "usr/local/bin" / program).symlink_to(f"{PREFIX}/bin/{program}")


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
    # rattler's threads may still be using Python's objects, and can crash an interpreter that is shutting down.
    os._exit(0)
