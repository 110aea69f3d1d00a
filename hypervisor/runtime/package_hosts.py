"""Asks the default image's own pip, npm and apt which hosts they install from, for the ready allow-lists."""

import re
import subprocess

from hypervisor.runtime.store import Runtime
from hypervisor.system.programs import CONTAINED
from hypervisor.system.records import read_record, write_record

_QUESTIONS = {
    "pip": [
        "python3",
        "-Bc",
        "from pip._internal.models.index import PyPI as p; print(p.url, f'https://{p.file_storage_domain}')",
    ],
    "npm": ["npm", "config", "get", "registry", "--logs-max=0"],
    "apt": ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"],
}
_IN_READ_ONLY_TREE = 'mount --bind -o ro "$0" "$0" && mount -t proc proc "$0/proc" && chroot "$0" "$@"'
_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}


def package_hosts_of(runtime: Runtime) -> dict[str, list[str]]:
    """The answers are kept with the runtime, once every tool has given one."""
    path = runtime.directory / "package_hosts.json"
    if (hosts := read_record(path)) is None:
        hosts = {tool: hosts_in(_ask(runtime, argv)) for tool, argv in _QUESTIONS.items()}
        if all(hosts.values()):
            write_record(path, hosts)
    return hosts


def hosts_in(text: str) -> list[str]:
    return sorted(set(re.findall(r"https?://(?:[^/\s]*@)?([a-z0-9._-]+)", text.lower())))


def _ask(runtime: Runtime, argv: list[str]) -> str:
    argv = [*CONTAINED, "sh", "-c", _IN_READ_ONLY_TREE, str(runtime.tree), *argv]
    return subprocess.run(argv, capture_output=True, text=True, env=_ENVIRONMENT, check=False).stdout
