"""Finds this machine's package mirrors that are on an internal network, so that sandboxes can use them too.

`up` does the search, as the user who ran it, because the configuration is that user's. It passes the result
to the host daemon.
"""

import ast
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address, IPv4Network
from urllib.parse import urlsplit

from pydantic import BaseModel

from hypervisor.network.addresses import WEB_PORTS, Opening, is_internal
from hypervisor.runtime.apt_sources import apt_options, source_lines, without_credentials
from hypervisor.runtime.package_hosts import hosts_in
from hypervisor.system.programs import output_of

_URL = re.compile(r"https?://[^\s\"';)]+")


class Mirrors(BaseModel):
    addresses: dict[str, list[str]] = {}
    ports: dict[str, list[int]] = {}
    pip: list[str] = []
    npm: list[str] = []
    apt_options: list[str] = []

    def openings(self) -> list[Opening]:
        pairs = (
            (address, port)
            for name, ports in self.ports.items()
            for address in self.addresses[name]
            for port in ports
        )
        return [Opening(IPv4Network(address), port) for address, port in dict.fromkeys(pairs)]

    def added_to(self, package_hosts: dict[str, list[str]]) -> dict[str, list[str]]:
        own = {"pip": self.pip, "npm": self.npm, "apt": self.apt_options}
        return {
            tool: sorted({*hosts, *hosts_in(" ".join(own[tool]))}) for tool, hosts in package_hosts.items()
        }

    def guest_files(self) -> dict[str, str]:
        """Returns the content of each settings file in the guest. The agent removes a file whose content is empty."""
        pip = ""
        if self.pip:
            plain = [urlsplit(url).netloc for url in self.pip if url.startswith("http:")]
            options = {"index-url": self.pip[:1], "extra-index-url": self.pip[1:], "trusted-host": plain}
            pip = "[global]\n" + "".join(
                f"{name} = {' '.join(values)}\n" for name, values in options.items() if values
            )

        return {
            "/etc/xdg/pip/pip.conf": pip,
            "/usr/local/etc/npmrc": "".join(f"registry={url}\n" for url in self.npm),
            "/etc/apt/apt.conf.d/90sandglass": "".join(f"{option}\n" for option in self.apt_options),
        }


def find_mirrors() -> Mirrors:
    with ThreadPoolExecutor() as pool:
        pip, npm, sources, options = pool.map(
            lambda find: find(), (_pip_indexes, _npm_registry, source_lines, apt_options)
        )

    mirrors = Mirrors()
    if _note_internal(mirrors, pip):
        mirrors.pip = [without_credentials(url) for url in pip]
    if _note_internal(mirrors, npm):
        mirrors.npm = [without_credentials(url) for url in npm]
    if _note_internal(mirrors, _URL.findall(" ".join([*sources, *options]))):
        mirrors.apt_options = [
            without_credentials(option)
            for option in options
            if "//127." not in option and "//localhost" not in option
        ]
    return mirrors


def _note_internal(mirrors: Mirrors, urls: list[str]) -> bool:
    found = False
    for parts in map(urlsplit, urls):
        if parts.hostname and (addresses := _internal_addresses(parts.hostname)):
            mirrors.addresses[parts.hostname] = addresses
            ports = {*mirrors.ports.get(parts.hostname, []), *([parts.port] if parts.port else WEB_PORTS)}
            mirrors.ports[parts.hostname] = sorted(ports)
            found = True
    return found


def _internal_addresses(name: str) -> list[str]:
    try:
        addresses = [IPv4Address(text) for text in socket.gethostbyname_ex(name)[2]]
    except (OSError, UnicodeError):
        return []
    # A guest has its own loopback, and link-local addresses are where cloud metadata services listen.
    return sorted(str(a) for a in addresses if is_internal(a) and not (a.is_loopback or a.is_link_local))


def _pip_indexes() -> list[str]:
    pip = [sys.executable, "-m", "pip"]
    lines = (line.split("=", 1) for line in output_of(*pip, "config", "list").splitlines() if "=" in line)
    # A later line overrides an earlier one, and the environment overrides every file.
    settings = {
        key.rpartition(".")[2]: ast.literal_eval(value)
        for key, value in sorted(lines, key=lambda line: line[0].startswith(":env:"))
    }

    index = settings.get("index-url")
    if index is None:
        default = re.search(
            r"--index-url <url>.*?\(default\s+(\S+?)\)", output_of(*pip, "install", "--help"), re.DOTALL
        )
        index = default[1] if default else ""
    return _URL.findall(f"{index} {settings.get('extra-index-url', '')}")


def _npm_registry() -> list[str]:
    return _URL.findall(output_of("npm", "config", "get", "registry"))
