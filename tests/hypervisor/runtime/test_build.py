"""An image build that cannot succeed says why, and leaves the way clear for the next."""

import shutil
from types import SimpleNamespace

import pytest

from hypervisor.protocol.errors import HostError
from hypervisor.runtime.apt_sources import without_credentials
from hypervisor.runtime.build import ensure_runtime
from hypervisor.runtime.recipe import Recipe
from hypervisor.runtime.store import RuntimeStore


def test_a_full_disk_is_refused_before_any_download(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2**30))

    with pytest.raises(HostError, match=r"1\.0 GiB is free.*SANDGLASS_IMAGES"):
        ensure_runtime(RuntimeStore(tmp_path), Recipe())


def test_an_interrupted_build_is_cleared_and_a_dead_mirror_is_named(tmp_path, monkeypatch, capsys):
    (tmp_path / "draft/tree").mkdir(parents=True)
    monkeypatch.setenv("SANDGLASS_DEBIAN_MIRROR", "http://127.0.0.1:9/debian")

    with pytest.raises(HostError, match="SANDGLASS_DEBIAN_MIRROR"):
        ensure_runtime(RuntimeStore(tmp_path), Recipe())

    assert "was interrupted" in capsys.readouterr().err
    assert not (tmp_path / "draft").exists()


@pytest.mark.parametrize("name", ["", "a b", "--hook=x", "x;y", "FFmpeg"])
def test_only_package_names_reach_the_builder(name):
    with pytest.raises(HostError, match="not the name of a Debian package"):
        Recipe((name,))


def test_a_mirrors_password_is_left_out():
    assert (
        without_credentials("deb https://me:se@cret@mirror.test/debian x")
        == "deb https://mirror.test/debian x"
    )
