"""Notices other firewalls that drop forwarded traffic. Sandglass changes none, and offers the rule instead."""

import contextlib
import json
import shutil

from hypervisor.errors import HostError
from hypervisor.programs import run_program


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


def _remedies(ruleset: list[dict[str, dict[str, str]]], legacy: str, uplink: str) -> list[tuple[str, str]]:
    chains = [item["chain"] for item in ruleset if "chain" in item]
    names = " ".join(chain["name"] for chain in chains) + legacy
    remedies = []
    if "-P FORWARD DROP" in legacy and uplink not in legacy:
        remedies.append(_iptables_remedy(names, uplink))

    for chain in chains:
        if chain.get("hook") != "forward" or chain.get("policy") != "drop" or chain["family"] == "ip6":
            continue
        rules = [item["rule"] for item in ruleset if item.get("rule", {}).get("table") == chain["table"]]
        if uplink in json.dumps(rules):
            continue

        if (chain["table"], chain["name"]) == ("filter", "FORWARD"):
            remedies.append(_iptables_remedy(names, uplink))
        else:
            where = f"{chain['family']} {chain['table']} {chain['name']}"
            inserts = [
                f"sudo nft insert rule {where} {side} {uplink} accept" for side in ("iifname", "oifname")
            ]
            remedies.append((f"The nftables chain `{where}`", " && ".join(inserts)))
    return remedies


def _iptables_remedy(chain_names: str, uplink: str) -> tuple[str, str]:
    if "ufw-" in chain_names:
        return "ufw", f"sudo ufw route allow in on {uplink}"

    culprit, chain = ("Docker", "DOCKER-USER") if "DOCKER-USER" in chain_names else ("iptables", "FORWARD")
    return culprit, " && ".join(
        f"sudo iptables -I {chain} {side} {uplink} -j ACCEPT" for side in ("-i", "-o")
    )
