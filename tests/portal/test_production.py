"""Settings behind a TLS proxy."""

import secrets
import subprocess
from ipaddress import ip_network

import pytest

from portal.web.proxies import caller_of
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.live import PROGRAMS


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
