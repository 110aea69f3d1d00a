"""The nftables scripts. Each is applied as one transaction, and applying it again changes nothing.

Only numbers and parsed addresses go into the scripts, never a user's text. The names of tables, chains and
sets must stay the same, because a new daemon adopts the rules of running sandboxes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, collapse_addresses

from hypervisor.network.addresses import EGRESS_PORT, INTERNAL, RESOLVER, UNRESOLVED, WEB_PORTS, Opening

ROUTER_TABLE = "inet sandglass"
MAX_BLOCKED = 256
MAX_NAMED = 16384
BLOCKED_KEPT_SECONDS = 86400
NEW_CONNECTIONS_PER_SECOND = 500

_REJECT = ["meta l4proto tcp reject with tcp reset", "reject with icmpx admin-prohibited"]
# Each map leads from a sandbox's interface to the sandbox's chain with this prefix.
_CHAINS_OF_MAPS = {"outbound": "out", "inbound": "in", "diverting": "divert", "diverted": "via"}


@dataclass(frozen=True)
class Diversion:
    """The TCP connections that go to a sandbox's egress proxy, besides those to allowed names."""

    ports: tuple[int, ...] = ()
    all_public: bool = False


def host_rules(table: str, uplink: str, router_address: IPv4Address, openings: list[Opening]) -> str:
    """The host's table. It is a second line of defence, and also sees where the host's own NAT has sent a packet."""
    from_router = f'iifname "{uplink}"'
    # Opening a whole range must not expose the host itself, if its address happens to be in that range.
    single = [opening for opening in openings if opening.network.num_addresses == 1]
    return f"add table {table}\ndelete table {table}\nadd table {table}\n" + "".join(
        [
            _chain(table, "refuse", _REJECT),
            _chain(
                table,
                "input",
                [*(f"{from_router} {rule}" for rule in _opened(single)), f"{from_router} goto refuse"],
                hook="filter hook input priority -10",
            ),
            _chain(
                table,
                "forward",
                [
                    f'oifname "{uplink}" ct state != {{ established, related }} drop',
                    f'iifname != "{uplink}" accept',
                    "meta nfproto ipv6 drop",
                    *_opened(openings),
                    f"ip daddr {_elements(INTERNAL)} goto refuse",
                ],
                hook="filter hook forward priority -10",
            ),
            _chain(
                table,
                "leave",
                [f"ip saddr {router_address} masquerade"],
                hook="nat hook postrouting priority srcnat",
            ),
        ]
    )


def router_rules(
    host_addresses: Iterable[IPv4Address], openings: list[Opening], outbound_proxy: list[Opening]
) -> str:
    """The router's shared rules. Applying them leaves the chains of running sandboxes unchanged.

    Only egress proxies may reach `outbound_proxy`.
    """
    to_proxy = f"meta l4proto tcp redirect to :{EGRESS_PORT}"
    table = ROUTER_TABLE
    internal = [*INTERNAL, *map(IPv4Network, host_addresses)]
    return "".join(
        [
            f"add table {table}\n",
            *(f"add map {table} {name} {{ type ifname : verdict; }}\n" for name in _CHAINS_OF_MAPS),
            _ranges("internal", internal),
            _chain(table, "refuse", _REJECT),
            _chain(table, "opened", _opened(openings)),
            _chain(
                table,
                "arrive",
                ["meta nfproto ipv6 drop", 'iifname "box*" fib saddr . iif oif missing drop'],
                hook="filter hook prerouting priority raw",
            ),
            _chain(
                table,
                "input",
                [
                    f'iifname "box*" ip daddr {RESOLVER} meta l4proto {{ tcp, udp }} th dport 53 accept',
                    "ct status dnat iifname vmap @diverted",
                    'iifname "uplink" ct state established,related accept',
                    'iifname "lo" accept',
                    "goto refuse",
                ],
                hook="filter hook input priority 0; policy drop",
            ),
            # A connection that would be refused is not diverted, so that it fails and is listed like any other.
            _chain(
                table,
                "divert",
                [
                    *_opened(openings, to_proxy),
                    f"ip daddr {UNRESOLVED} {to_proxy}",
                    f"ip daddr != @internal {to_proxy}",
                ],
            ),
            _chain(
                table,
                "choose",
                ["meta l4proto tcp iifname vmap @diverting"],
                hook="nat hook prerouting priority dstnat",
            ),
            # The egress proxies are the only processes here that are not root's.
            _chain(
                table,
                "dial",
                [
                    f"ip daddr {RESOLVER} udp dport 53 accept",
                    'oifname != "uplink" goto refuse',
                    *_opened([*openings, *outbound_proxy]),
                    "ip daddr @internal goto refuse",
                ],
            ),
            _chain(
                table,
                "output",
                ["ct status dnat oifname vmap @inbound", "ct state new meta skuid != 0 goto dial"],
                hook="filter hook output priority 0",
            ),
            # Every outbound packet is checked, so a new policy also ends connections that are already open.
            _chain(
                table,
                "forward",
                [
                    'iifname "uplink" ct state established,related oifname vmap @inbound',
                    "iifname vmap @outbound",
                ],
                hook="filter hook forward priority 0; policy drop",
            ),
            _chain(
                table, "leave", ['oifname "uplink" masquerade'], hook="nat hook postrouting priority srcnat"
            ),
        ]
    )


def slot_rules(
    slot: int,
    allowed: list[IPv4Network] | None,
    named: Iterable[IPv4Address],
    diversion: Diversion,
    bandwidth_mbit: float,
) -> str:
    """One sandbox's rules. `allowed` is None if the whole internet is. `named` has the addresses of allowed names."""
    table, refuse = ROUTER_TABLE, f"goto refuse_{slot}"
    rate = int(bandwidth_mbit * 125_000)
    rate_limit = (
        [f"limit rate over {rate} bytes/second burst {max(rate // 4, 131072)} bytes drop"] if rate else []
    )
    connection_limit = (
        f"ct state new limit rate over {NEW_CONNECTIONS_PER_SECOND}/second burst 5000 packets drop"
    )
    in_no_range = f"ip daddr != @allowed_{slot}"
    is_forbidden = f"{in_no_range} ip daddr != @named_{slot}"

    def if_limited(*lines: str) -> tuple[str, ...]:
        return () if allowed is None else lines

    outbound = [
        connection_limit,
        f'oifname != "uplink" {refuse}',
        *if_limited(
            f"{is_forbidden} {refuse}",
            # The proxy has not seen the name in QUIC, or in a connection that is older than the policy.
            f"{in_no_range} meta l4proto {{ tcp, udp }} th dport {_elements(WEB_PORTS)} goto refuse",
        ),
        # A packet that conntrack cannot classify would leave without address translation.
        "ct state invalid drop",
        *rate_limit,
        "jump opened",
        f"ip daddr @internal {refuse}",
        "accept",
    ]
    diverting = [
        *if_limited(f"{is_forbidden} accept", f"{in_no_range} goto divert"),
        *(f"tcp dport {port} goto divert" for port in diversion.ports),
        *(f"ip daddr {to} goto divert" for to in (UNRESOLVED, "!= @internal") if diversion.all_public),
    ]
    diverted = [
        connection_limit,
        *if_limited(f"{is_forbidden.replace('ip daddr', 'ct original ip daddr')} goto refuse"),
        *rate_limit,
        "accept",
    ]
    log_blocked = f"meta l4proto {{ tcp, udp }} update @refused_{slot} {{ ip daddr . th dport counter }}"
    blocked_set = (
        "type ipv4_addr . inet_service; flags dynamic, timeout; "
        f"timeout {BLOCKED_KEPT_SECONDS}s; size {MAX_BLOCKED}"
    )
    return "".join(
        [
            _ranges(f"allowed_{slot}", allowed or []),
            f"add set {table} named_{slot} {{ type ipv4_addr; }}\nflush set {table} named_{slot}\n",
            add_named(slot, named),
            f"add set {table} refused_{slot} {{ {blocked_set}; }}\n",
            _chain(table, f"refuse_{slot}", [log_blocked, "goto refuse"]),
            _chain(table, f"out_{slot}", outbound),
            _chain(table, f"in_{slot}", [*rate_limit, "accept"]),
            _chain(table, f"divert_{slot}", diverting),
            _chain(table, f"via_{slot}", diverted),
            *(
                f'add element {table} {name} {{ "box{slot}" : goto {prefix}_{slot} }}\n'
                for name, prefix in _CHAINS_OF_MAPS.items()
            ),
        ]
    )


def add_named(slot: int, addresses: Iterable[IPv4Address]) -> str:
    addresses = list(addresses)
    return f"add element {ROUTER_TABLE} named_{slot} {_elements(addresses)}\n" if addresses else ""


def remove_slot(slot: int) -> str:
    """Deletes a slot's rules. The script adds them first, because deleting a missing object is an error."""
    lines = [f'delete element {ROUTER_TABLE} {name} {{ "box{slot}" }}' for name in _CHAINS_OF_MAPS]
    chains = [f"{ROUTER_TABLE} {name}_{slot}" for name in (*_CHAINS_OF_MAPS.values(), "refuse")]
    lines += [f"{verb} chain {chain}" for verb in ("flush", "delete") for chain in chains]
    lines += [f"delete set {ROUTER_TABLE} {name}_{slot}" for name in ("allowed", "named", "refused")]
    return slot_rules(slot, [], [], Diversion(), 0) + "\n".join(lines) + "\n"


def _chain(table: str, name: str, rules: list[str], *, hook: str = "") -> str:
    lines = [
        f"add chain {table} {name}" + (f" {{ type {hook}; }}" if hook else ""),
        f"flush chain {table} {name}",
    ]
    return "".join(f"{line}\n" for line in (*lines, *(f"add rule {table} {name} {rule}" for rule in rules)))


def _ranges(name: str, networks: list[IPv4Network]) -> str:
    script = f"add set {ROUTER_TABLE} {name} {{ type ipv4_addr; flags interval; }}\nflush set {ROUTER_TABLE} {name}\n"
    merged = list(collapse_addresses(networks))
    return script + (f"add element {ROUTER_TABLE} {name} {_elements(merged)}\n" if merged else "")


def _opened(openings: list[Opening], verdict: str = "accept") -> list[str]:
    ports = {
        opening: f" meta l4proto {{ tcp, udp }} th dport {opening.port}" if opening.port else ""
        for opening in openings
    }
    return [f"ip daddr {opening.network}{port} {verdict}" for opening, port in ports.items()]


def _elements(values: Iterable[object]) -> str:
    return f"{{ {', '.join(map(str, values))} }}"
