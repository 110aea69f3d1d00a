"""The two distributions work away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import httpx
import pytest

from tests.settings import PLAIN_ENVIRONMENT
from tests.support.host_daemon import BACKENDS
from tests.support.live import Live

ROOT = Path(__file__).parents[2]


def run(*argv, **options):
    return subprocess.run(
        argv, env=PLAIN_ENVIRONMENT, check=True, capture_output=True, text=True, **options
    ).stdout


def install(project, folder):
    """Builds its wheel and installs that. Dependencies are borrowed from this environment, not downloaded."""
    run(sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}", cwd=project)
    run(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv/bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        f"--python={python}",
        "install",
        "--no-deps",
        "--no-index",
        *folder.glob("*.whl"),
    )

    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return packages


def served_client(live):
    return httpx.get(f"{live.url}/sandglass-client.tar.gz", trust_env=False).raise_for_status().content


def test_the_lock_lists_all_that_its_packages_need():
    """`scripts/setup` installs nothing but the lock."""
    assert "No broken requirements" in run(sys.executable, "-m", "pip", "check")


@pytest.mark.thorough
def test_the_servers_wheel_runs_the_main_job():
    folder = Path(tempfile.mkdtemp(prefix="sandglass-wheel-"))
    install(ROOT, folder)

    with Live(BACKENDS[-1], programs=folder / "venv/bin") as live:
        live.json("sandboxes", "create", "--name", "box", "--size", "1vcpu-2gb")
        assert live.exec("box", "echo hello").stdout == b"hello\n"
        assert "/static/vendor/htmx." in httpx.get(live.url, follow_redirects=True, trust_env=False).text
        assert served_client(live)
    shutil.rmtree(folder)


def test_the_client_that_the_portal_serves_has_and_needs_nothing_of_the_server(live, tmp_path):
    (tmp_path / "client.tar.gz").write_bytes(served_client(live))
    shutil.unpack_archive(tmp_path / "client.tar.gz", tmp_path)
    packages = install(tmp_path / "sandglass-client", tmp_path)

    assert {path.name for path in packages.iterdir() if "." not in path.name} == {"sandglass"}
    assert "django" not in next(packages.glob("*.dist-info/METADATA")).read_text().lower()
    result = subprocess.run(
        [tmp_path / "venv/bin/sandglass", "whoami"], env=live.environment, capture_output=True, check=True
    )
    assert b"owner@localhost" in result.stdout
