"""Starts the runtime's Docker daemon, in a sandbox that asks for it."""

import os
import socket

from .accounts import find_account
from .defaults import DEFAULTS
from .image import link, link_program
from .layout import AUTHORITIES, DOCKER, DOCKER_DATA, FALLBACK_SHELL, ORDINARY_USER, PRIVATE, STANDARD_PATH
from .processes import CommandCgroup
from .spawn import spawn

_SOCKET = "/run/docker.sock"
_LOG = "/var/log/dockerd.log"


def start_docker(options: list[str], plugins: list[str]) -> None:
    """The socket listens from now on, so a client waits for the daemon instead of failing."""
    link_program("docker", f"{DOCKER}/docker")
    link("/var/run", "/run")
    for name in plugins:
        link(f"/usr/local/lib/docker/cli-plugins/{name}", f"{DOCKER}/{name}")
    os.makedirs(os.path.dirname(_LOG), exist_ok=True)

    with socket.socket(socket.AF_UNIX) as listener, open(_LOG, "wb") as log:
        listener.bind(_SOCKET)
        os.chmod(_SOCKET, 0o660)
        os.chown(_SOCKET, ORDINARY_USER if DEFAULTS.is_default_image else DEFAULTS.account().uid, 0)
        listener.listen(128)
        environment = {
            # A pull must work in an image that has no certificate authorities.
            "SSL_CERT_FILE": AUTHORITIES,
            **DEFAULTS.certificate_variables,
            "PATH": f"{DOCKER}:{STANDARD_PATH}",
            "XTABLES_LIBDIR": f"{PRIVATE}/lib/xtables",
        }
        # This is how systemd hands a socket over.
        line = 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&0 < /dev/null'
        daemon = [f"{DOCKER}/dockerd", "--host=fd://", f"--data-root={DOCKER_DATA}", *options]
        with CommandCgroup().entered():
            spawn(
                [FALLBACK_SHELL, "-c", line, "sh", *daemon],
                user=find_account("root"),
                cwd="/",
                environment=environment,
                streams=(listener.fileno(), log.fileno(), log.fileno()),
            )
