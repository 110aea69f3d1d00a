"""Makes a user's own image behave as it does in a container. A broken or missing file never prevents a start."""

import contextlib
import os
import subprocess

from .authorities import trust_authorities_of_host
from .defaults import DEFAULTS
from .errors import RequestError
from .identity import is_first_boot
from .layout import IMAGE, LIBRARIES, PRIVATE, RUNTIME, TOOLS


def adapt_image(*, is_default: bool) -> None:
    DEFAULTS.is_default_image = is_default
    os.symlink(f"{PRIVATE}/lib", LIBRARIES)
    if not os.path.exists(IMAGE):
        os.symlink(RUNTIME, IMAGE)
    trust_authorities_of_host()
    if is_default:
        return

    _restore_run()
    if is_first_boot():
        # An image often holds the name servers of the machine that built it.
        with contextlib.suppress(OSError):
            os.unlink("/etc/resolv.conf")


def make_working_folders() -> None:
    for path in ("/workspace", DEFAULTS.workdir):
        with contextlib.suppress(OSError, RequestError):
            if not os.path.lexists(path):
                os.makedirs(path)
                owner = DEFAULTS.account()
                os.chown(path, owner.uid, owner.gid)


def _restore_run() -> None:
    """/run is in memory here, and servers expect the folders that their image has in it."""
    if names := set(os.listdir(f"{IMAGE}/run")) - set(os.listdir("/run")):
        argv = [f"{TOOLS}/cp", "--archive", "--", *(f"{IMAGE}/run/{name}" for name in names), "/run"]
        with contextlib.suppress(OSError):
            subprocess.run(argv, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env={}, check=False)


def link_program(name: str, target: str) -> None:
    """Puts a program on the PATH, which is left as the image set it. A file of the image's is never replaced."""
    path = DEFAULTS.variables.get("PATH", "/usr/local/bin").split(":")
    folder = next((each for each in ("/usr/local/bin", "/usr/bin", "/bin") if each in path), "/usr/local/bin")
    link(f"{folder}/{name}", target)


def link(path: str, target: str) -> None:
    with contextlib.suppress(OSError):
        if not os.path.lexists(path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(target, path)
