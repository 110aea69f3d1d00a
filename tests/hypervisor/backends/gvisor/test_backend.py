"""What is particular to gVisor."""

import shutil
import subprocess
import sys

import pytest

from tests.settings import PLAIN_ENVIRONMENT

pytestmark = pytest.mark.parametrize("host", ["gvisor"], indirect=True)

# A stand-in for a current runsc, which finds its other programs from its own path, and runs them as the
# sandbox's user.
RUNSC = """#!/bin/sh
set -e
folder=$(dirname "$(readlink -f "$0")")/gvisor-bin
/usr/bin/setpriv --reuid=1073741824 "$folder/sidecar" --version > /dev/null
exec "$folder/sidecar" "$@"
"""


def test_a_host_that_cannot_map_owners_refuses_to_start_and_says_why(host, tmp_path):
    tree = host.directory.current_runtime().tree
    # This file system has no id-mapped mounts. It is mounted only in this command's namespace.
    cover = f'mount -t ramfs none {tree} && exec "$@"'
    prepare = [sys.executable, "-m", "hypervisor", tmp_path / "host", "prepare", "--backend=gvisor"]

    result = subprocess.run(
        [*host.world.host.enter, "unshare", "--mount", "sh", "-c", cover, "sh", *prepare],
        env=PLAIN_ENVIRONMENT,
        capture_output=True,
        text=True,
    )

    assert result.returncode == 1, result.stdout
    assert "A sandbox needs a user of its own" in result.stderr
    assert "SANDGLASS_IMAGES on ext4, XFS or Btrfs" in result.stderr


def test_a_runsc_finds_the_folder_beside_it_wherever_it_is_kept(host, tmp_path):
    (folder := tmp_path / "private/gvisor-bin").mkdir(parents=True)
    folder.parent.chmod(0o700)
    shutil.copy(host.directory.current_runtime().programs / "usr/bin/runsc", folder / "sidecar")
    (runsc := folder.with_name("runsc")).write_text(RUNSC)
    runsc.chmod(0o755)
    (link := tmp_path / "runsc").symlink_to(runsc)

    host.restart(SANDGLASS_RUNSC=str(link))
    try:
        assert host.shell(host.boot(), "echo booted") == "booted"
    finally:
        host.restart()
