"""Runs the hypervisor's commands as root. No other part of Sandglass runs as root."""

import os
import subprocess
import sys

from hypervisor.settings import VARIABLES
from portal.installation import Installation, Problem
from portal.system.programs import search_path

# The host daemon needs these variables, which sudo would drop. It gets none of the portal's secrets.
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
    # -B keeps root from writing bytecode files into the user's checkout.
    python = [sys.executable, "-P", *(["-B"] if os.geteuid() else [])]
    argv = ["env", "-i", f"PATH={search_path()}", *variables, *python, "-m", "hypervisor"]
    return [*_sudo(), *argv, str(installation.host.path), *arguments]


def run_hypervisor(installation: Installation, *arguments: str) -> None:
    """Runs a hypervisor command to its end. The command prints its own output and errors."""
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
        print("The host daemon needs root, to run sandboxes. No other service runs as root.", file=sys.stderr)
        if subprocess.run(["sudo", "-v"], check=False).returncode:
            raise Problem(
                "Sandglass needs sudo for its host daemon. Run it as a user who may use sudo, or as root."
            )
    return ["sudo", "-n"]
