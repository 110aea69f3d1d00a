"""Detects other firewalls that drop forwarded traffic. Sandglass never changes them, but suggests the rule to add."""

import contextlib
import json
import re
import shutil
from typing import Any

from hypervisor.protocol.errors import HostError
from hypervisor.system.programs import run_program


async def advice_on_firewalls(uplink: str) -> list[str]:
    ruleset = json.loads(await run_program("nft", "-j", "list ruleset"))["nftables"]
    legacy = ""
    if shutil.which("iptables-legacy"):
        with contextlib.suppress(HostError):
            legacy = await run_program("iptables-legacy", "-S")
    return [
        f"{culprit} drops forwarded traffic, so sandboxes have no network. Allow it with: {rule}"
        for culprit, rule in _remedies(ruleset, legacy, uplink)
    ]


def _remedies(ruleset: list[dict[str, dict[str, Any]]], legacy: str, uplink: str) -> list[tuple[str, str]]:
    chains = [item["chain"] for item in ruleset if "chain" in item]
    names = " ".join(chain["name"] for chain in chains) + legacy
    remedies = []
    if re.search(r"(?m)^-(P FORWARD|A FORWARD -j) (DROP|REJECT)", legacy) and uplink not in legacy:
        remedies.append(_iptables_remedy(names, uplink))

    for chain in chains:
        if chain.get("hook") != "forward" or chain["family"] == "ip6":
            continue
        rules = [item["rule"] for item in ruleset if item.get("rule", {}).get("table") == chain["table"]]
        if uplink in json.dumps(rules) or not _drops_by_default(chain, rules):
            continue

        if chain["table"] == "firewalld":
            trust = f"sudo firewall-cmd --permanent --zone=trusted --add-interface={uplink}"
            remedies.append(("firewalld", f"{trust} && sudo firewall-cmd --reload"))
        elif (chain["table"], chain["name"]) == ("filter", "FORWARD"):
            remedies.append(_iptables_remedy(names, uplink))
        else:
            where = f"{chain['family']} {chain['table']} {chain['name']}"
            inserts = [
                f"sudo nft insert rule {where} {side} {uplink} accept" for side in ("iifname", "oifname")
            ]
            remedies.append((f"The nftables chain `{where}`", " && ".join(inserts)))
    return remedies


def _drops_by_default(chain: dict[str, Any], rules: list[dict[str, Any]]) -> bool:
    """Whether the chain drops packets by its policy, or by a rule without a condition."""
    own = [rule for rule in rules if (rule["family"], rule["chain"]) == (chain["family"], chain["name"])]
    for rule in own:
        statements = {_name_of(statement) for statement in rule["expr"]} - {"counter", "log", "comment"}
        if statements in ({"drop"}, {"reject"}):
            return True
    return chain.get("policy") == "drop"


def _name_of(statement: dict[str, Any]) -> str:
    """Returns a statement's name. Statements added by iptables all have the kind `xt`, with the name inside."""
    ((kind, details),) = statement.items()
    return details["name"].lower() if kind == "xt" and isinstance(details, dict) else kind


def _iptables_remedy(chain_names: str, uplink: str) -> tuple[str, str]:
    if "ufw-" in chain_names:
        return "ufw", f"sudo ufw route allow in on {uplink}"

    culprit, chain = ("Docker", "DOCKER-USER") if "DOCKER-USER" in chain_names else ("iptables", "FORWARD")
    return culprit, " && ".join(
        f"sudo iptables -I {chain} {side} {uplink} -j ACCEPT" for side in ("-i", "-o")
    )
