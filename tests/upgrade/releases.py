"""The earlier releases, installed from this repository's history. Run this module to install them."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

# Each version, and its commit. The upgrade test runs for every one.
RELEASES = {
    "1.0.0": "018654fe646d2f1bcf46dab3eecfbe11e3b3e4b8",
    "1.1.0": "f9d57136d8dff3c586b1e8e526c4991077164ad1",
    "1.2.0": "6ed7fdf60388ad20dafd23ca0c4ead9b49a045a7",
    "1.3.0": "66021f5150c902ddf246ed654c1072787cee998a",
    "1.4.0": "f559a7a894df954a98951fd71b40e384da9ba001",
    "1.5.0": "c664684d9e680ac6da1c40b9655c7da45becfc7c",
    "1.6.0": "438a0650308e66b3f3ce53faa5cf08fa20376e7b",
}
# An upgrade from this one passes through every migration, so it alone is tested without `--all`.
OLDEST = next(iter(RELEASES))

_REPOSITORY = Path(__file__).parents[2]
_INSTALLATIONS = Path(sys.prefix, "releases").resolve()


def install(version):
    """Unpacks the release and runs its own `scripts/setup`, once. Returns the folder of its programs."""
    checkout = _INSTALLATIONS / RELEASES[version][:12]
    _INSTALLATIONS.mkdir(exist_ok=True)
    with (_INSTALLATIONS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        finished = checkout / "finished"
        # A virtual environment has its own path in it, so a copy is installed again.
        if not (finished.exists() and finished.read_text() == str(checkout)):
            print(f"Installing Sandglass {version}, for the upgrade test.", file=sys.stderr)
            _unpack(version, checkout)
            # Up to 1.4.0, the script let pip look beyond the lock, which fails once PyJWT has a newer release.
            subprocess.run([checkout / "scripts/setup"], env=os.environ | {"PIP_NO_DEPS": "1"}, check=True)
            finished.write_text(str(checkout))
    return checkout / ".venv/bin"


def _unpack(version, checkout):
    archive = subprocess.run(
        ["git", "archive", RELEASES[version]], cwd=_REPOSITORY, stdout=subprocess.PIPE, check=False
    )
    if archive.returncode:
        sys.exit(f"The upgrade test needs the commit of {version}. In a shallow clone: git fetch --unshallow")

    shutil.rmtree(checkout, ignore_errors=True)
    checkout.mkdir()
    subprocess.run(["tar", "--extract"], input=archive.stdout, cwd=checkout, check=True)


if __name__ == "__main__":
    for each in RELEASES if "--all" in sys.argv else [OLDEST]:
        install(each)
