"""A small world of network namespaces, with no route to the real one.

host ── outside: the "internet", a private network and a name server, all on one interface
"""

import subprocess
import sys
from pathlib import Path

from hypervisor.runtime.build import ensure_runtime
from hypervisor.runtime.recipe import Recipe
from hypervisor.runtime.store import RuntimeStore

HOST_PUBLIC, HOST_PRIVATE, HOST_V6 = "11.0.0.2", "10.9.0.2", "fd00:9::2"
PUBLIC, OTHER_PUBLIC, NAME_SERVER, PUBLIC_V6 = "11.0.0.1", "12.0.0.1", "11.0.0.53", "fd00:9::1"
WEB = "13.0.0.1"
PRIVATE = ["10.9.0.1", "172.16.9.1", "192.168.9.1", "100.64.9.1"]

NAMES = {
    "site.test": PUBLIC,
    "files.site.test": PUBLIC,
    "other.test": OTHER_PUBLIC,
    "evilsite.test": OTHER_PUBLIC,
    "inside.site.test": PRIVATE[0],
}

_SERVERS = str(Path(__file__).with_name("world_servers.py"))


class Namespace:
    """A namespace lasts as long as its servers, which answer on TCP ports 80 and 81 and UDP port 80."""

    def __init__(self):
        # A host inside the namespace could not build the image.
        ensure_runtime(RuntimeStore(), Recipe())
        argv = [
            "unshare",
            "--net",
            sys.executable,
            _SERVERS,
            *(f"{name}={address}" for name, address in NAMES.items()),
        ]
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout.readline() == "ready\n"
        self.enter = ["nsenter", f"--net=/proc/{self.process.pid}/ns/net"]

    def run(self, *argv, script=None):
        return subprocess.check_output([*self.enter, *argv], input=script, text=True).strip()

    def configure(self, *lines):
        self.run("ip", "-batch", "-", script="\n".join(["link set lo up", *lines]))

    def link_to_this_machine(self, name, near, far):
        """The link is removed with the namespace."""
        lines = [f"link add {name} type veth peer eth0 netns {self.process.pid}"]
        lines += [f"address add {near}/30 dev {name}", f"link set {name} up"]
        subprocess.run(["ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)
        self.configure(f"address add {far}/30 dev eth0", "link set eth0 up")

    def tell(self, line):
        print(line, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().split()


class World:
    def __init__(self):
        self.host, self.outside = Namespace(), Namespace()
        self.host.configure(
            f"link add eth0 type veth peer eth0 netns {self.outside.process.pid}",
            f"address add {HOST_PUBLIC}/24 dev eth0",
            f"address add {HOST_PRIVATE}/24 dev eth0",
            f"address add {HOST_V6}/64 dev eth0 nodad",
            "link set eth0 up",
            f"route add default via {PUBLIC}",
        )
        self.outside.configure(
            *(
                f"address add {address}/24 dev eth0"
                for address in (PUBLIC, OTHER_PUBLIC, NAME_SERVER, WEB, *PRIVATE)
            ),
            f"address add {PUBLIC_V6}/64 dev eth0 nodad",
            "link set eth0 up",
            f"route add default via {HOST_PUBLIC}",
        )
        self.outside.tell(f"serve-names {NAME_SERVER}")

    def names_asked(self):
        return self.outside.tell("names-asked")

    def close(self):
        for namespace in (self.host, self.outside):
            namespace.process.communicate()
