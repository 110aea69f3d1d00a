"""Builds a root file system with only a runtime and some files, and then executes the given program in it.

This runs in the first process of new namespaces: as a machine's launcher, or as a script whose argument is a JSON plan.
"""

import json
import os
import sys

if __name__ == "__main__":
    sys.path.append(__file__.rsplit("/", 3)[0])

from hypervisor.system import mounts

_ROOT = "/run"


def lay_out(plan: dict[str, dict[str, str]], owners: int = 0) -> None:
    """Each part of the plan maps paths in the jail to paths on the host.

    The files of the part `mapped` appear to belong to the users of the namespace `owners`.
    """
    trees = {
        target: mounts.detached_copy(source, read_only=kind == "readable", is_device=kind == "devices")
        for kind, paths in plan.items()
        for target, source in paths.items()
    }
    for target in plan.get("mapped", ()):
        mounts.map_owners(trees[target], owners)

    mounts.mount("tmpfs", _ROOT, "tmpfs", mounts.NOSUID_NODEV, "mode=755,size=1m")
    for target, tree in trees.items():
        mounts.attach(tree, _ROOT + target)
    for name in ("lib", "lib64"):
        os.symlink(f"usr/{name}", f"{_ROOT}/{name}")
    mounts.mount(
        "", _ROOT, flags=mounts.MS_REMOUNT | mounts.MS_BIND | mounts.MS_READ_ONLY | mounts.NOSUID_NODEV
    )
    mounts.enter_root(_ROOT)


def prepare(plan: dict) -> tuple[str, list[str]]:
    os.umask(0o022)
    mounts.check(mounts.libc.sethostname(b"sandglass", 9), "the host name")
    lay_out(plan["files"])
    return plan["argv"][0], plan["argv"]


if __name__ == "__main__":
    try:
        os.execve(*prepare(json.loads(sys.argv[1])), {})
    except OSError as error:
        sys.exit(f"Could not prepare the jail: {error}")
