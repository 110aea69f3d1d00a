"""Web sites in a network namespace. They share one address, as sites behind a CDN do."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from sandboxes.secrets.certificates import issue_certificate, new_authority
from tests.support.waiting import eventually
from tests.support.world import Namespace

API, NEIGHBOUR, FORGED = "api.web.test", "neighbour.web.test", "forged.web.test"
# Only the company's proxy can look this one up.
BEHIND_PROXY = "distant.web.test"
PROXY_PORT, PROXY_LOGIN = 3128, "company:hunter2hunter2"

_SERVER = str(Path(__file__).with_name("sites_server.py"))


class Sites:
    """They answer HTTP on the ports 80 and 8080, and HTTPS on 443 and 8443. `FORGED` has a stranger's certificate."""

    def __init__(self, namespace, address):
        self.namespace, self.address = namespace, address
        self.folder = Path(tempfile.mkdtemp(prefix="sandglass-sites-"))
        self.folder.chmod(0o755)
        self.authority_file, self._log = self.folder / "authority.pem", self.folder / "requests"
        self._log.touch()

        authority = new_authority("The tests")
        self.authority_file.write_text(authority.certificate)
        (self.folder / "good.pem").write_text(issue_certificate(authority, [API, NEIGHBOUR, BEHIND_PROXY]))
        (self.folder / "forged.pem").write_text(issue_certificate(new_authority("A stranger"), [FORGED]))
        namespace.tell(" ".join(["add-names", *(f"{name}={address}" for name in (API, NEIGHBOUR, FORGED))]))

        argv = [*namespace.enter, sys.executable, _SERVER, address, FORGED]
        self._process = subprocess.Popen(argv, cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._process.stdout.readline() == b"ready\n"

    def take_requests(self):
        """Returns what has arrived since the last call."""
        lines = self._log.read_text().splitlines()
        self._log.write_text("")
        return list(map(json.loads, lines))

    @contextlib.contextmanager
    def company_proxy(self, address):
        """Runs tinyproxy, which wants a login and tunnels only to HTTPS. Yields its URL, and its log's path."""
        log, names = self.folder / "proxy.log", " ".join((API, NEIGHBOUR, BEHIND_PROXY))
        (self.folder / "hosts").write_text(f"{self.address} {names}\n")
        (self.folder / "nsswitch.conf").write_text("hosts: files\n")
        lines = [f"Listen {address}", f"Port {PROXY_PORT}", f"BasicAuth {PROXY_LOGIN.replace(':', ' ')}"]
        (self.folder / "proxy.conf").write_text("\n".join([*lines, "ConnectPort 443", f'LogFile "{log}"\n']))
        log.write_text("")

        line = (
            "for f in hosts nsswitch.conf; do mount --bind $f /etc/$f; done; exec tinyproxy -d -c proxy.conf"
        )
        argv = [*self.namespace.enter, "unshare", "--mount", "sh", "-ec", line]
        with subprocess.Popen(argv, cwd=self.folder) as process:
            try:
                eventually(lambda: "Accepting connections" in log.read_text())
                yield f"http://{PROXY_LOGIN}@{address}:{PROXY_PORT}", log
            finally:
                process.kill()

    def close(self):
        self._process.communicate()
        shutil.rmtree(self.folder)


@contextlib.contextmanager
def sites_beside_this_machine():
    """Yields the sites, and the settings with which an installation's sandboxes reach them and nothing else."""
    namespace, network = Namespace(), f"198.18.{os.getpid() % 250}"
    namespace.link_to_this_machine(f"sgt{os.getpid()}w", f"{network}.201", address := f"{network}.202")
    namespace.tell(f"serve-names {address}")
    with contextlib.closing(Sites(namespace, address)) as sites:
        settings = {"SANDGLASS_DNS": address, "SANDGLASS_OPEN_INTERNAL": address}
        yield sites, settings | {"SSL_CERT_FILE": str(sites.authority_file)}
    namespace.process.communicate()
