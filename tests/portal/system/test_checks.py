"""The checks that come before `up`."""

import json
import os
import shutil
from types import SimpleNamespace

import pytest

from portal import doctor, environment
from portal.installation import Installation, Problem
from portal.services import build_image
from portal.system import checks, data_directory


def test_a_missing_program_names_its_package(tmp_path, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name, **options: None if name == "nft" else which(name, **options)
    )

    with pytest.raises(Problem, match=r"apt-get install nftables$"):
        checks.check_programs(Installation(tmp_path))


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))

    with pytest.raises(Problem, match="Free some space"):
        checks.check_disk_space(Installation(tmp_path / "new"))


def test_a_newer_data_directory_is_refused(tmp_path):
    (tmp_path / "installation.json").write_text('{"format": 999}')

    with pytest.raises(Problem, match="newer Sandglass"):
        checks.check_data_directory(Installation(tmp_path))


@pytest.mark.parametrize("value", ["many", "-1", "NaN", "1.5"])
def test_a_setting_that_makes_no_sense_is_named(monkeypatch, value):
    monkeypatch.setenv("SANDGLASS_COUNT", value)

    with pytest.raises(Problem, match="SANDGLASS_COUNT must be"):
        environment.whole("SANDGLASS_COUNT", 1)


@pytest.mark.parametrize("command", [build_image, doctor])
def test_a_machine_that_is_only_a_host_needs_no_database_server(tmp_path, monkeypatch, command):
    reached = []
    (tmp_path / "host").mkdir()
    (tmp_path / "host/membership.json").touch()
    (tmp_path / "installation.json").write_text(json.dumps({"format": 1, "uid": os.geteuid()}))
    monkeypatch.setenv("SANDGLASS_DATA", str(tmp_path))
    monkeypatch.setattr(checks, "missing_packages", lambda *, with_stores: ["postgresql"] * with_stores)
    monkeypatch.setattr(data_directory, "create_folders", lambda *_: None)
    monkeypatch.setattr(command, "run_hypervisor", lambda _, name: reached.append(name))

    command.main(SimpleNamespace(add=[], remove=[]))

    assert len(reached) == 1
