"""Each network rule, with a control that shows its target to be reachable when it is allowed.

The daemon runs in `world`, whose namespaces have no route out.
"""

import contextlib
import json
import shlex
import subprocess
from ipaddress import IPv4Address, IPv4Network

import pytest

from hypervisor.protocol.messages import NetworkPolicy
from tests.support.waiting import eventually
from tests.support.world import (
    HOST_PRIVATE,
    HOST_PUBLIC,
    HOST_V6,
    NAME_SERVER,
    OTHER_PUBLIC,
    PRIVATE,
    PUBLIC,
    PUBLIC_V6,
)

pytestmark = pytest.mark.thorough_on_qemu

NONE = NetworkPolicy(mode="none")


def only(*entries):
    return NetworkPolicy(mode="allow", allow=list(entries))


def probe(*targets):
    """A shell line that prints each target which echoes. A target is `[-u] HOST [PORT]`."""
    spaced = [target if " " in target else f"{target} 81" for target in targets]
    tries = [
        f'[ "$(echo ping | nc -W1 -w2 {to} 2>&-)" = ping ] && echo {shlex.quote(name)} &'
        for name, to in zip(targets, spaced, strict=True)
    ]
    return f"{' '.join(tries)} wait"


def reached(host, spec, *targets):
    return set(host.shell(spec, probe(*targets)).splitlines())


def blocked(host, spec):
    return {entry.destination: entry.reason for entry in host.client.blocked_connections(spec.sandbox_id)}


def address_of(host, spec):
    return host.shell(spec, "hostname -I").split()[0]


@contextlib.contextmanager
def opened(host, entries):
    host.restart(SANDGLASS_OPEN_INTERNAL=entries)
    try:
        yield
    finally:
        host.restart()


def test_the_internet_is_open_by_default_and_closed_under_none(host):
    spec, targets = host.boot(), {"site.test", OTHER_PUBLIC, f"-u {PUBLIC} 80"}
    assert reached(host, spec, *targets) == targets
    host.shell(spec, f"ping -c1 -W2 {PUBLIC}")

    host.client.set_network(spec.id, NONE)

    assert reached(host, spec, *targets, "never-asked.test") == set()
    assert "never-asked.test" not in host.world.names_asked()
    assert blocked(host, spec).items() >= {"site.test": "policy", f"{OTHER_PUBLIC}:81": "policy"}.items()


def test_private_ranges_are_blocked_until_the_operator_opens_them(host):
    spec = host.boot()

    assert reached(host, spec, *PRIVATE, PUBLIC) == {PUBLIC}
    assert blocked(host, spec) == {f"{address}:81": "internal" for address in PRIVATE}
    with opened(host, f"{PRIVATE[0]}:81, 172.16.0.0/12 {PRIVATE[2]} {PRIVATE[3]}"):
        assert reached(host, spec, *PRIVATE, f"{PRIVATE[0]} 80") == set(PRIVATE)


def test_the_host_is_blocked_at_each_of_its_addresses(host):
    spec = host.boot()
    own = [
        each["local"]
        for link in json.loads(host.world.host.run("ip", "-4", "-json", "address"))
        for each in link["addr_info"]
    ]
    gateway = host.shell(spec, "ip route show default").split()[2]

    assert reached(host, spec, *own, gateway) == set()
    with opened(host, f"10.0.0.0/8 {HOST_PUBLIC}:81"):
        assert reached(host, spec, HOST_PUBLIC, HOST_PRIVATE, PRIVATE[0]) == {HOST_PUBLIC, PRIVATE[0]}


def test_nothing_comes_in_from_a_sandbox_the_host_or_outside(host):
    server, neighbour = host.boot(), host.boot()
    address = address_of(host, server)
    host.shell(server, "while :; do echo ping | nc -N -l 81; done >&- 2>&- &")
    eventually(lambda: reached(host, server, address) == {address})

    with opened(host, "0.0.0.0/0"):
        assert reached(host, neighbour, address, PRIVATE[0]) == {PRIVATE[0]}

    router = host.in_router("ip", "-brief", "address", "show", "uplink").split()[2].partition("/")[0]
    host.world.host.run("ip", "route", "add", address, "via", router)
    for namespace in (host.world.host, host.world.outside):
        result = subprocess.run([*namespace.enter, "nc", "-z", "-w1", address, "81"], check=False)
        assert result.returncode == 1
    host.world.host.run("ip", "route", "delete", address)


def test_link_local_and_metadata_addresses_are_in_the_rules(host):
    """The test only reads the rules. It never sends a packet to these addresses."""
    elements = json.loads(host.in_router("nft", "-j", "list set inet sandglass internal"))["nftables"][-1][
        "set"
    ]["elem"]
    ranges = [
        IPv4Network(f"{e['prefix']['addr']}/{e['prefix']['len']}")
        for e in elements
        if isinstance(e, dict) and "prefix" in e
    ]
    slot = host.boot() and next(
        word for word in host.in_router("nft", "list chains").split() if word.startswith("out_")
    )

    for address in ("169.254.169.254", "169.254.0.1", "100.100.100.200", "192.0.0.192"):
        assert any(IPv4Address(address) in network for network in ranges)
    assert "168.63.129.16" in elements
    assert "ip daddr @internal goto refuse" in host.in_router("nft", f"list chain inet sandglass {slot}")
    assert "169.254.0.0/16" in host.world.host.run("nft", "list", "ruleset")


def test_ipv6_leads_nowhere(host):
    spec = host.boot()
    host.shell(
        spec, "sysctl -qw net.ipv6.conf.eth0.disable_ipv6=0; ip address add fd00:9::7/64 dev eth0 nodad; true"
    )

    assert reached(host, spec, PUBLIC_V6, HOST_V6, PUBLIC) == {PUBLIC}
    assert host.world.host.run("bash", "-c", probe(PUBLIC_V6)) == PUBLIC_V6
    assert "meta nfproto ipv6 drop" in host.in_router("nft", "list chain inet sandglass arrive")


def test_root_gains_nothing_by_taking_a_neighbours_address(host):
    free, closed = host.boot(), host.boot(network=NONE)
    stolen = address_of(host, free)

    host.shell(closed, f"ip address add {stolen}/32 dev eth0")

    assert reached(host, closed, f"-s {stolen} {PUBLIC} 80") == set()
    query = r"\0\1\1\0\0\1\0\0\0\0\0\0\6stolen\4test\0\0\1\0\1"
    send = f"printf '{query}' | nc -u -w1 -s {stolen} $(cut -d' ' -f2 /etc/resolv.conf) 53 > /dev/null; true"
    host.shell(closed, send)
    assert "stolen.test" not in host.world.names_asked()
    host.shell(free, send)
    assert "stolen.test" in host.world.names_asked()


def test_an_allow_list_of_names_closes_other_names_addresses_and_name_servers(host):
    spec = host.boot(network=only("*.site.test"))
    targets = {"files.site.test", "site.test", "evilsite.test", OTHER_PUBLIC}
    ask_directly = f"host -W1 other.test {NAME_SERVER} > /dev/null && echo answered; true"

    assert reached(host, spec, PUBLIC) == set()
    assert reached(host, spec, *targets) == {"files.site.test"}
    assert host.shell(spec, ask_directly) == ""

    host.client.set_network(spec.id, NetworkPolicy())
    assert reached(host, spec, *targets) == targets
    assert host.shell(spec, ask_directly) == "answered"


def test_an_allow_list_of_ranges_opens_no_name_and_nothing_internal(host):
    spec = host.boot(network=only("12.0.0.0/8", "10.0.0.0/8"))

    assert reached(host, spec, OTHER_PUBLIC, PUBLIC, "other.test", PRIVATE[0]) == {OTHER_PUBLIC}


def test_an_allowed_name_that_resolves_to_a_private_address_stays_blocked(host):
    spec = host.boot(network=only("inside.site.test"))

    assert reached(host, spec, "inside.site.test", PRIVATE[0]) == set()
    host.client.stop_run(spec.id)
    assert blocked(host, spec)["inside.site.test"] == "internal"
    with opened(host, PRIVATE[0]):
        assert reached(host, host.boot(spec.sandbox_id, network=spec.network), "inside.site.test") == {
            "inside.site.test"
        }


def test_a_new_policy_ends_the_connections_that_it_forbids_and_no_others(host):
    spec = host.boot()
    talk = "exec 3<>/dev/tcp/{0}/81; touch {0}; until test -e go; do sleep 0.05; done; echo ping >&3; head -1 <&3"
    kept, cut = (
        host.begin(spec, talk.format(name), timeout_seconds=20) for name in ("site.test", "other.test")
    )
    host.shell(spec, "until test -e site.test -a -e other.test; do sleep 0.05; done")

    host.client.set_network(spec.id, only("site.test"))
    host.shell(spec, "touch go")

    for command in (kept, cut):
        host.client.command(spec.sandbox_id, command, wait_seconds=30)
    assert host.output(spec, kept) == "ping"
    assert "ping" not in host.output(spec, cut)


def test_policy_holds_when_the_hosts_firewall_is_flushed_and_its_table_returns(host):
    spec = host.boot()

    host.world.host.run("nft", "flush", "ruleset")

    assert reached(host, spec, HOST_PUBLIC, *PRIVATE) == set()
    eventually(lambda: reached(host, spec, PUBLIC))


@pytest.mark.thorough
def test_bandwidth_is_limited_and_traffic_is_measured(host):
    line = f"head -c 1500000 /dev/zero | timeout 3 nc {PUBLIC} 80 | head -c 1500000 | wc -c"
    free = host.boot()
    eventually(lambda: int(host.shell(free, line)) == 1_500_000)

    host.restart(SANDGLASS_BANDWIDTH_MBIT="1")
    try:
        assert 0 < int(host.shell(host.boot(), line)) < 800_000
    finally:
        host.restart()

    host.begin(free, f"nc {PUBLIC} 80 < /dev/zero > /dev/null")
    busy = eventually(
        lambda: [s for s in host.client.metrics(free.sandbox_id, seconds=60) if s.sent_bytes_per_second > 1e5]
    )
    assert 0.05 < busy[0].cpu_cores < 1.2
    assert min(busy[0].received_bytes_per_second, busy[0].memory_bytes, busy[0].disk_bytes) > 1e5
