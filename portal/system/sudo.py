"""Runs the hypervisor's commands as root, which nothing else of Sandglass is."""

import os
import subprocess
import sys

from hypervisor.settings import VARIABLES
from portal.installation import Installation, Problem
from portal.system.programs import search_path

# sudo would drop these, and the host needs them. It is given no secret of the portal's.
_PASSED_ON = (
    *VARIABLES,
    "SSL_CERT_FILE",
    "LANG",
    "TERM",
    "http_proxy",
    "https_proxy",
    "no_proxy",
)


def hypervisor_command(installation: Installation, *arguments: str) -> list[str]:
    variables = [f"{name}={os.environ[name]}" for name in _PASSED_ON if name in os.environ]
    # Root must leave no files of its own among the user's.
    python = [sys.executable, "-P", *(["-B"] if os.geteuid() else [])]
    argv = ["env", "-i", f"PATH={search_path()}", *variables, *python, "-m", "hypervisor"]
    return [*_sudo(), *argv, str(installation.host.path), *arguments]


def run_hypervisor(installation: Installation, *arguments: str) -> None:
    """It speaks to the terminal itself, of its failures too."""
    with subprocess.Popen(hypervisor_command(installation, *arguments), stdin=subprocess.DEVNULL) as process:
        try:
            status = process.wait()
        except KeyboardInterrupt:
            process.terminate()
            process.wait()
            raise
    if status:
        sys.exit(status)


def _sudo() -> list[str]:
    if os.geteuid() == 0:
        return []

    if subprocess.run(["sudo", "-n", "true"], stderr=subprocess.DEVNULL, check=False).returncode:
        print("The host daemon runs as root, to make virtual machines. Nothing else does.", file=sys.stderr)
        if subprocess.run(["sudo", "-v"], check=False).returncode:
            raise Problem(
                "Sandglass needs sudo for its host daemon. Run it as a user who has that, or as root."
            )
    return ["sudo", "-n"]
