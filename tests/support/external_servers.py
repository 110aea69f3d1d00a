"""A Redis with a password and TLS, and a PgBouncer, as an operator would bring them."""

import contextlib
import socket
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

from portal.system.programs import search_path
from portal.system.service_user import service_user
from tests.support.waiting import eventually

REDIS_PASSWORD = "p@ss/w#rd?;+"


def sign_own_certificate(certificate, key, name="DNS:localhost"):
    request = ["openssl", "req", "-x509", "-newkey=ed25519", "-nodes", "-subj=/CN=localhost"]
    names = ["-addext", f"subjectAltName={name}"]
    subprocess.run([*request, *names, "-out", certificate, "-keyout", key], capture_output=True, check=True)


@contextlib.contextmanager
def redis_server(folder):
    """The server's certificate is self-signed, and valid only for `localhost`."""
    certificate, key, path = folder / "redis.crt", folder / "redis.key", folder / "redis.sock"
    sign_own_certificate(certificate, key)

    port, tls_port = _free_ports(2)
    options = {
        "bind": "127.0.0.1",
        "port": port,
        "tls-port": tls_port,
        "tls-cert-file": certificate,
        "tls-key-file": key,
        "tls-auth-clients": "no",
        "unixsocket": path,
        "requirepass": REDIS_PASSWORD,
        "save": "",
    }
    argv = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    with _running(["redis-server", *argv], port):
        yield SimpleNamespace(port=port, tls_port=tls_port, path=path, certificate=certificate)


@contextlib.contextmanager
def pgbouncer(sockets):
    """Runs PgBouncer in transaction mode, in front of the PostgreSQL whose socket is in `sockets`. Yields its port."""
    (port,), user = _free_ports(1), service_user()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        (config := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\n* = host={sockets} user=sandglass\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\n"
        )
        config.chmod(0o644)
        with _running(["pgbouncer", "--quiet", config], port, user=user.pw_uid, group=user.pw_gid):
            yield port


@contextlib.contextmanager
def _running(argv, port, **options):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    environment = {"PATH": search_path()}
    with subprocess.Popen(argv, env=environment, cwd="/", stdout=subprocess.DEVNULL, **options) as server:
        try:
            eventually(is_listening)
            yield
        finally:
            server.kill()


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]
