"""An allowed name opens that name alone, and a company's proxy carries what sandboxes send."""

import uuid

import pytest

from hypervisor.protocol.messages import BoundSecret, NetworkPolicy, Secrets
from sandboxes.secrets.certificates import issue_certificate, new_authority
from tests.support.sites import API, BEHIND_PROXY, NEIGHBOUR, PROXY_PORT
from tests.support.waiting import eventually
from tests.support.world import PRIVATE, PUBLIC, WEB

pytestmark = pytest.mark.thorough_on_qemu

CURL = "curl -ks -m 30"
ORIGINS = ["https://{}:443", "https://{}:8443", "http://{}:80", "http://{}:8080"]


def only(*entries):
    return NetworkPolicy(mode="allow", allow=list(entries))


def hosts_reached(host, spec, *lines):
    host.sites.take_requests()
    host.shell(spec, "; ".join([*lines, "true"]))
    return [request["host"].partition(":")[0] for request in host.sites.take_requests()]


def test_an_allowed_name_does_not_open_its_neighbour_on_any_port(host):
    spec = host.boot(network=only(API))
    own = [f"{CURL} {origin.format(API)}" for origin in ORIGINS]
    others = [
        *(f"{CURL} --connect-to ::{WEB}: {origin.format(NEIGHBOUR)}" for origin in ORIGINS),
        *(f"{CURL} http://{API}:{port} -H 'Host: {NEIGHBOUR}'" for port in (80, 8080)),
        f"{CURL} http://{API} --request-target http://{NEIGHBOUR}/",
        *(f"{CURL} https://{WEB}:{port} -H 'Host: {NEIGHBOUR}'" for port in (443, 8443)),
        # These wait until the proxy has asked the server to speak first, or send a request in pieces.
        f"(sleep 0.3; echo) | openssl s_client -connect {WEB}:8443 -servername {NEIGHBOUR} | grep -q subject && exit 1",
        f"(printf 'GET / HT'; sleep 0.3; printf 'TP/1.1\\nHost: {NEIGHBOUR}\\n\\n') | nc -N -w5 {API} 8080",
    ]
    second = f"{CURL} http://{API} --next -s http://{API} -H 'Host: {NEIGHBOUR}' -w ' %{{num_connects}}'"

    burst = f"{CURL} --parallel --parallel-immediate --parallel-max 100 'http://{API}/?[1-100]'"

    assert hosts_reached(host, spec, burst, *own) == [API] * 104
    assert hosts_reached(host, spec, *others) == []
    assert (
        host.shell(spec, second)
        == f"[]Sandglass: The sandbox's network policy does not allow {NEIGHBOUR}.\n 0"
    )

    host.client.stop_run(spec.id)
    blocked = {entry.destination for entry in host.client.blocked_connections(spec.sandbox_id)}
    assert blocked == {NEIGHBOUR, f"{WEB}:443", f"{WEB}:8443"}
    spec = host.boot(spec.sandbox_id, network=only(API, f"{WEB}/32"))
    assert hosts_reached(host, spec, *others[:4]) == [NEIGHBOUR] * 4


ECHO_BOTH_WAYS = """
import os, socket, threading
sent, connection = b"\\0" + os.urandom(20_000_000), socket.create_connection(("site.test", 81))
threading.Thread(target=lambda: connection.sendall(sent) or connection.shutdown(socket.SHUT_WR)).start()
assert connection.makefile("rb").read() == sent
"""


def test_other_protocols_reach_an_allowed_name_but_not_on_the_ports_of_the_web(host):
    spec = host.boot(network=only("site.test"))

    assert host.shell(spec, "printf unfinished | nc -W1 -w5 site.test 81") == "unfinished"
    host.shell(spec, f"python3 << 'END'{ECHO_BOTH_WAYS}END")
    assert (
        host.shell(spec, "for u in '' -u; do echo ping | nc $u -W1 -w1 site.test 80; done 2>&-; true") == ""
    )


def test_a_new_policy_ends_a_download_by_its_name_and_not_by_its_address(host):
    spec = host.boot(network=only(API, NEIGHBOUR))
    kept, cut = (host.begin(spec, f"curl -ksN https://{name}/events") for name in (API, NEIGHBOUR))
    eventually(lambda: host.output(spec, kept) and host.output(spec, cut))

    host.client.set_network(spec.id, only(API))

    assert host.client.command(spec.sandbox_id, cut, wait_seconds=30).state == "exited"
    assert host.client.command(spec.sandbox_id, kept).state == "running"


def test_a_companys_proxy_carries_everything_and_stays_closed_to_the_guest(host):
    authority = new_authority("A workspace")
    secret = BoundSecret(
        id=uuid.uuid4(), placeholder="placeholder", value="the-real-value", hosts=[(BEHIND_PROXY, 443)]
    )
    certificate = issue_certificate(authority, [BEHIND_PROXY])
    secrets = Secrets(bound=[secret], authority=authority.certificate, certificate=certificate)

    with host.sites.company_proxy(PRIVATE[0]) as (url, log):
        host.restart(SANDGLASS_OUTBOUND_PROXY=url, SANDGLASS_NO_PROXY=f".{NEIGHBOUR}, {PUBLIC}/32")
        try:
            free, limited = host.boot(), host.boot(network=only(BEHIND_PROXY), secrets=secrets)
            names = [API, BEHIND_PROXY, NEIGHBOUR]
            lines = [f"{CURL} {scheme}://{name}/" for scheme in ("http", "https") for name in names]

            assert hosts_reached(host, free, *lines) == names * 2
            assert host.shell(free, f"echo ping | nc -W1 -w5 {PUBLIC} 81") == "ping"
            assert f"CONNECT {BEHIND_PROXY}:443" in log.read_text()
            assert f"GET http://{API}/" in log.read_text()
            assert NEIGHBOUR not in log.read_text()

            assert hosts_reached(host, limited, *lines) == [BEHIND_PROXY] * 2
            host.shell(limited, f"curl -sS -H 'Authorization: placeholder' https://{BEHIND_PROXY}/")
            assert [request["authorization"] for request in host.sites.take_requests()] == ["the-real-value"]

            inside = [
                f"{CURL} --connect-to ::{WEB}: https://{name}/" for name in ("inside.site.test", "intranet")
            ]
            host.shell(free, f"{'; '.join(inside)}; ! nc -z -w2 {PRIVATE[0]} {PROXY_PORT}")
            assert not any(name in log.read_text() for name in ("inside.site.test", "intranet"))
        finally:
            host.restart()
            host.client.settle_secret_uses(host.client.report().secret_uses)
