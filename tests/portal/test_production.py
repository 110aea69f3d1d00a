"""What a production installation relies on: settings behind a TLS proxy, the units and the dependencies."""

import secrets
import subprocess
import tomllib
from ipaddress import ip_network
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from common.callers import caller_of
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.live import PROGRAMS

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("unit", ["sandglass.service", "sandglass-host.service"])
def test_systemd_is_told_to_leave_the_controllers_on(unit):
    assert "Delegate=yes" in (ROOT / "deploy" / unit).read_text().splitlines()


@pytest.mark.parametrize(
    ("name", "version"),
    [("stripe", "15.0.1"), ("daphne", "4.2.1"), ("django-ninja", "1.5.3"), ("redis", "5.3.1")],
    ids=["no Managed Payments", "security faults", "fails on import", "checks no certificate's name"],
)
def test_a_dependency_that_is_too_old_is_ruled_out(name, version):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]

    (requirement,) = [each for each in map(Requirement, declared) if each.name == name]

    assert version not in requirement.specifier


def test_djangos_deployment_checks_are_clean(tmp_path):
    production = {
        "SANDGLASS_PUBLIC_URL": "https://sandglass.example.com",
        "SANDGLASS_SECRET_KEY": secrets.token_urlsafe(48),
    }
    argv = [PROGRAMS / "sandglass-server", "check", "--deploy", "--fail-level=WARNING", f"--data={tmp_path}"]

    output = subprocess.check_output(argv, env=PLAIN_ENVIRONMENT | production, text=True)

    assert "no issues (0 silenced)" in output


@pytest.mark.parametrize(
    ("peer", "forwarded", "caller"),
    [
        ("127.0.0.1", "11.0.0.1", "11.0.0.1"),
        ("127.0.0.1", "11.9.9.9, 11.0.0.1, 127.0.0.2", "11.0.0.1"),
        ("11.0.0.1", "11.9.9.9", "11.0.0.1"),
        ("127.0.0.1", "nonsense", "127.0.0.1"),
    ],
)
def test_only_a_trusted_proxy_says_who_is_calling(settings, peer, forwarded, caller):
    settings.TRUSTED_PROXIES = [ip_network("127.0.0.0/8")]

    assert caller_of(peer, forwarded) == caller
