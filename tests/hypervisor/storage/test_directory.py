"""Work on the pool without the daemon."""

import subprocess
from pathlib import Path

import pytest

from hypervisor.storage.directory import HostDirectory


@pytest.mark.parametrize("has_machine", [False, True])
def test_only_a_machine_keeps_the_pool_mounted(tmp_path, has_machine):
    directory = HostDirectory(tmp_path)
    directory.create()
    # Give the pool its own file system, even where the folder supports reflinks.
    directory.pool._format()
    if has_machine:
        (directory.runs / "outlived").mkdir()
        (directory.runs / "outlived/cgroup.json").touch()

    with directory.opened_pool():
        argv = ["unshare", "--mount", "sh", "-c", "echo; exec cat"]
        bystander = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        bystander.stdout.readline()

    with bystander:
        assert (
            str(directory.pool.path) in Path(f"/proc/{bystander.pid}/mountinfo").read_text()
        ) == has_machine
