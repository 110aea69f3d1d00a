"""`sandglass-server up`: runs everything on one machine, in the foreground."""

import argparse
import contextlib
import json
import os
import resource
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import TextIO

import httpx

from portal import environment
from portal.installation import STANDBY_NOTICE, Installation, Problem
from portal.services import addresses, local_host
from portal.services.stores import is_listening, start_stores
from portal.services.supervisor import Service, Supervisor, ignore_stop_signals, interrupt_on_stop_signals
from portal.system import checks, data_directory, handover
from portal.system.programs import search_path
from portal.system.service_user import service_user, switch_to_user

_PYTHON = [sys.executable, "-P", "-m"]
_CELERY = [*_PYTHON, "celery", "--quiet", "--app=portal.celery"]
_WORKER = [
    *_CELERY,
    "worker",
    "--pool=threads",
    "--without-gossip",
    "--without-mingle",
    "--without-heartbeat",
]


def main(options: argparse.Namespace) -> None:
    installation = Installation.from_environment()
    os.environ["PATH"] = search_path()
    interrupt_on_stop_signals()

    for check in checks.BEFORE_UP:
        check(installation)
    user = service_user()
    data_directory.create_folders(installation, user)

    with (
        data_directory.lock(installation),
        addresses.listen(options.bind, options.port, option="--port") as listener,
        addresses.listen(
            options.ssh_bind or options.bind, options.ssh_port, option="--ssh-port"
        ) as ssh_listener,
        data_directory.open_owner_env(installation) as owner_env,
        contextlib.suppress(KeyboardInterrupt),
    ):
        host = None
        if not options.no_host:
            local_host.prepare(installation, options)
            (host := local_host.service(installation, portal_uid=user.pw_uid)).spawn()

        switch_to_user(user, needing=installation.path)
        _set_environment(installation, listener)
        os.environ["SANDGLASS_SSH_PORT"] = str(ssh_listener.getsockname()[1])
        supervisor = Supervisor(installation.logs)
        if host:
            supervisor.add(host)
        try:
            ends = handover.new_pair()
            web_server = _service_with("portal", "portal.server.daphne", listener, ends[0])
            _start(installation, supervisor, web_server, listener, owner_env, owner=options.owner)
            supervisor.add(_service_with("gateway", "portal.gateway", ssh_listener, ends[1]))
            supervisor.run_forever()
        finally:
            _stop(supervisor)


def _set_environment(installation: Installation, listener: socket.socket) -> None:
    url = addresses.public_url(listener)
    data_directory.remember_settings(installation, public_url=url)
    names = [*environment.words("SANDGLASS_ALLOWED_HOSTS"), *addresses.host_names(listener)]
    os.environ.update(
        HOME=str(installation.portal),
        SANDGLASS_DATA=str(installation.path),
        SANDGLASS_PUBLIC_URL=url,
        SANDGLASS_ALLOWED_HOSTS=",".join(names),
    )

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))


def _service_with(name: str, module: str, *sockets: socket.socket) -> Service:
    descriptors = [each.fileno() for each in sockets]
    return Service(name, [*_PYTHON, module, *map(str, descriptors)], inherited=descriptors)


def _start(
    installation: Installation,
    supervisor: Supervisor,
    web_server: Service,
    listener: socket.socket,
    owner_env: TextIO,
    *,
    owner: str,
) -> None:
    start_stores(installation, supervisor)
    if has_host := supervisor.has("host"):
        supervisor.wait_until("host", lambda: is_listening(installation.host.socket))

    has_token = "SANDGLASS_TOKEN=" in owner_env.read()
    credentials = json.loads(
        _manage(
            "bootstrap",
            f"--owner={owner}",
            *([] if has_token else ["--token"]),
            *([] if has_host else ["--no-host"]),
        )
    )
    url = os.environ["SANDGLASS_PUBLIC_URL"]
    data_directory.update_owner_env(owner_env, SANDGLASS_URL=url, SANDGLASS_TOKEN=credentials["token"])

    supervisor.add(web_server)
    # Killing a worker is safe, because the next sweep repeats any Celery job that was interrupted.
    supervisor.add(Service("worker", [*_WORKER, "--concurrency=8", "--queues=celery"], signal.SIGKILL))
    supervisor.add(Service("slow-worker", [*_WORKER, "--concurrency=32", "--queues=slow"], signal.SIGKILL))
    supervisor.add(Service("beat", [*_CELERY, "beat", "--scheduler=celery.beat:Scheduler"], signal.SIGKILL))
    supervisor.wait_until("portal", lambda: _is_healthy(addresses.local_url(listener)))

    _announce(
        installation, url, credentials["sign_in_link"], has_token=has_token or bool(credentials["token"])
    )


def _manage(*arguments: str) -> str:
    argv = ["setpriv", "--pdeathsig=KILL", *_PYTHON, "portal", *arguments]
    result = subprocess.run(argv, stdout=subprocess.PIPE, text=True, cwd="/", process_group=0, check=False)
    if result.returncode:
        raise Problem("Sandglass stopped because of the error above.")
    return result.stdout


def _is_healthy(url: str) -> bool:
    try:
        return httpx.get(f"{url}/readyz", timeout=2, trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False


def _announce(installation: Installation, url: str, link: str, *, has_token: bool) -> None:
    installed_cli = Path(sys.executable).with_name("sandglass")
    cli = "sandglass" if shutil.which("sandglass") == str(installed_cli) else shlex.quote(str(installed_cli))

    lines = ["", f"Sandglass is running at {url}", ""]
    if link:
        lines += ["Sign in with this link, which works once:", f"  {link}", ""]
    if has_token:
        login = f"{cli} login {url} --with-token < {shlex.quote(str(installation.owner_env))}"
        lines += ["Log the CLI in:", f"  {login}", ""]
    if installation.standby_marker.exists():
        lines += [STANDBY_NOTICE, ""]
    print(*lines, f"Logs are in {installation.logs}. Ctrl-C stops everything.", sep="\n", flush=True)


def _stop(supervisor: Supervisor) -> None:
    ignore_stop_signals()
    # Printing fails if the terminal has been closed.
    with contextlib.suppress(OSError):
        print("Stopping.", file=sys.stderr)

    if supervisor.has("portal") and supervisor.has("host"):
        with contextlib.suppress(Problem):
            _manage("wind-down")
    supervisor.stop("portal", "gateway", "worker", "slow-worker", "beat")
    supervisor.stop()
