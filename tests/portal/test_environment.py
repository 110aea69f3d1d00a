"""The settings for previews, ready lists and a company's proxy, as operators write them."""

import pytest

from hypervisor.protocol.errors import HostError
from hypervisor.protocol.outbound_proxy import OutboundProxy
from portal import environment
from portal.installation import Problem


@pytest.mark.parametrize(
    ("given", "public_url", "domain"),
    [
        ("", "http://127.0.0.1:8000", "localhost"),
        ("", "https://sandglass.example.com", ""),
        (" https://*.Previews.example.com./ ", "https://sandglass.example.com", "previews.example.com"),
        ("previews.test", "http://sandglass.example.com", "previews.test"),
        ("previews.example.com", "http://sandglass.example.com", "could set the portal's cookies"),
        ("previews.example.net:8443", "https://sandglass.example.com", "without a port"),
    ],
)
def test_the_domain_of_previews(monkeypatch, given, public_url, domain):
    monkeypatch.setenv("DOMAIN", given)

    if " " in domain:
        with pytest.raises(Problem, match=domain):
            environment.preview_domain("DOMAIN", public_url)
    else:
        assert environment.preview_domain("DOMAIN", public_url) == domain


def test_ready_lists(monkeypatch):
    monkeypatch.setenv("LISTS", "Tools=a.example.com, b.example.com docs = *.example.org")
    assert environment.named_lists("LISTS") == {
        "tools": ["a.example.com", "b.example.com"],
        "docs": ["*.example.org"],
    }

    monkeypatch.setenv("LISTS", "a.example.com")
    with pytest.raises(Problem, match="LISTS must be like"):
        environment.named_lists("LISTS")


def test_a_companys_proxy(monkeypatch):
    monkeypatch.setenv("SANDGLASS_OUTBOUND_PROXY", "me:p%40ss@proxy.corp:3128/")
    monkeypatch.setenv("SANDGLASS_NO_PROXY", ".example.com, *.example.org 11.1.0.0/16")
    proxy = OutboundProxy.from_environment()

    assert (proxy.host, proxy.port, proxy.authorization) == ("proxy.corp", 3128, "Basic bWU6cEBzcw==")
    names = ["example.com", "a.example.org", "badexample.com", "wiki", "0x7f.1", "a.localhost", "a.internal"]
    assert list(filter(proxy.may_look_up, names)) == ["badexample.com"]
    assert [proxy.is_exception("a.test", [each]) for each in ("11.1.2.3", "11.2.2.3")] == [True, False]

    monkeypatch.setenv("SANDGLASS_OUTBOUND_PROXY", "socks5://me:hunter2@proxy.corp:1080")
    with pytest.raises(HostError, match="must be like") as refusal:
        OutboundProxy.from_environment()
    assert "hunter2" not in str(refusal.value)
