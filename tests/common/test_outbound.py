"""Webhooks, git and registries go through a company's proxy, and the proxy opens no way to the inside."""

import socket
import ssl

import pytest

from common import outbound
from common.errors import ApiError
from hypervisor.protocol.outbound_proxy import OutboundProxy
from sandboxes.git.actions import register_repository
from sandboxes.git.remote import Credential
from sandboxes.registries.actions import add_registry
from tests.support.sites import BEHIND_PROXY, sites_beside_this_machine
from workspaces.webhooks.actions import add_webhook, send_test
from workspaces.webhooks.delivery import deliver_due


@pytest.fixture
def company(settings, monkeypatch):
    """No public name resolves on this company's network. Yields its sites, and its proxy's log."""
    look_up = socket.getaddrinfo

    def only_addresses(host, port, family=0, type=0, proto=0, flags=0):
        return look_up(host, port, family, type, proto, flags | socket.AI_NUMERICHOST)

    monkeypatch.setattr(socket, "getaddrinfo", only_addresses)
    with sites_beside_this_machine() as (sites, _), sites.company_proxy(sites.address) as (url, log):
        monkeypatch.setattr(
            outbound, "_tls_context", lambda: ssl.create_default_context(cafile=sites.authority_file)
        )
        monkeypatch.setenv("SANDGLASS_OUTBOUND_PROXY", url)
        settings.OUTBOUND_PROXY = OutboundProxy.from_environment()
        yield sites, log


def test_the_portals_own_requests_go_through_the_proxy_but_never_to_the_inside(team, company):
    (sites, log), admin = company, team.admin

    for scheme in ("http", "https"):
        webhook, _ = add_webhook(actor=admin, url=f"{scheme}://{BEHIND_PROXY}/hook", events=[])
        send_test(actor=admin, webhook=webhook)
        deliver_due(webhook.id)
    add_registry(actor=admin, host=BEHIND_PROXY, username="u", password="p")
    with pytest.raises(ApiError, match="does not answer as a git repository"):
        register_repository(actor=admin, url=f"https://{BEHIND_PROXY}/a/b", credential=Credential(token="t"))

    requests = sites.take_requests()
    assert [request["path"] for request in requests] == ["/hook", "/hook", "/v2/", "/a/b.git/info/refs"]
    assert not any("proxy-authorization" in request for request in requests)

    log.write_text("")
    for inside in ("intranet", "registry.internal", sites.address):
        with pytest.raises(ApiError, match=r"does not resolve|internal address"):
            add_registry(actor=admin, host=f"{inside}:443", username="u", password="p")
    assert "CONNECT" not in log.read_text()
