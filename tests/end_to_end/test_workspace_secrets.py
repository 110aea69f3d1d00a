"""A workspace's secrets, from the CLI to an HTTPS server in a namespace of the test's own."""

import subprocess

import pytest

from sandglass import Sandbox, Task
from tests.support.host_daemon import BACKENDS
from tests.support.live import Live
from tests.support.sites import API, sites_beside_this_machine
from tests.support.waiting import eventually

pytestmark = pytest.mark.thorough_on_qemu

FIRST, SECOND = "sk-first-4f1c9a7be2", "sk-second-0d36e8b5"
CALL = f'curl -sS -m 60 -H "Authorization: Bearer $API_KEY" https://{API}/'


def files_with(text, folder):
    """Leaves out disks and saved memory, which the contract tests search."""
    skipped = ["--devices=skip", "--exclude=*.ext4", "--exclude=*.xfs", "--exclude=memory*"]
    return subprocess.run(["grep", "-rlsF", *skipped, text, folder], capture_output=True, check=False).stdout


@pytest.fixture(params=BACKENDS)
def live_and_sites(request):
    with (
        sites_beside_this_machine() as (sites, settings),
        Live(
            request.param, SANDGLASS_GIT_INTERNAL="127.0.0.1", SANDGLASS_WARM_SANDBOXES="0", **settings
        ) as live,
    ):
        yield live, sites


@pytest.mark.timeout(900)
def test_a_secret_reaches_its_host_from_a_sandbox_a_fork_and_a_task_until_it_is_deleted(
    live_and_sites, project
):
    live, sites = live_and_sites

    def store(name, value, *options):
        assert live.cli("secrets", "set", name, *options, input=f"{value}\n".encode()).returncode == 0

    def keys_sent():
        return [request["authorization"].removeprefix("Bearer").strip() for request in sites.take_requests()]

    store("API_KEY", FIRST, f"--host={API}")
    store("REGION", "eu-west-1")
    live.json(
        "sandboxes", "create", "--name=agent", "--size=1vcpu-2gb", "--secret=API_KEY", "--secret=REGION"
    )
    box, placeholder = Sandbox.get("agent", client=live.client), live.client.secrets()[0].placeholder

    assert box.exec('test "$REGION" = eu-west-1 && echo $API_KEY').stdout == f"{placeholder}\n"
    assert (box.exec(CALL).stdout, keys_sent()) == (f"[Bearer {'*' * len(FIRST)}]", [FIRST])
    (use,) = eventually(lambda: [each for each in live.client.audit().events if each.action == "secret.use"])
    assert use.detail == {"secret": "API_KEY", "host": API}

    store("API_KEY", SECOND)
    box.exec(CALL)
    box.pause(), box.resume()
    box.exec(CALL)
    with box.fork()[0] as fork:
        fork.exec(CALL)
    live.client.add_repository(project.url, token=project.token, writable=True)
    options = {"size": "1vcpu-2gb", "secrets": ["API_KEY"], "client": live.client}
    assert Task.create(project.url, f"{CALL} > answer", **options).wait().state == "succeeded"
    assert keys_sent() == [SECOND] * 4

    # The control is a text that the database and the logs do have.
    assert [bool(files_with(text, live.data)) for text in (FIRST, SECOND, API)] == [False, False, True]

    live.json("secrets", "delete", "API_KEY", "--yes")
    box.exec(f"echo -n $API_KEY; API_KEY={placeholder}; {CALL} --insecure")
    assert keys_sent() == [placeholder]
