"""A bound secret reaches its host and nothing else, against real HTTPS servers in the tests' own namespaces."""

import base64
import contextlib
import os
import signal
import uuid

import pytest

from hypervisor.protocol.messages import BoundSecret, NetworkPolicy, Secrets
from sandboxes.secrets.certificates import issue_certificate, new_authority
from tests.support import images
from tests.support.host_daemon import report_of
from tests.support.processes import status
from tests.support.sites import API, FORGED, NEIGHBOUR
from tests.support.waiting import eventually
from tests.support.world import OTHER_PUBLIC, WEB

pytestmark = pytest.mark.thorough_on_qemu

VALUE, PLACEHOLDER, SECRET_ID = "sk-real/7c41+e9a0b3d85f26", "placeholder-0123456789", uuid.uuid4()
REAL, UNCHANGED, SCRUBBED = f"Bearer {VALUE}", f"Bearer {PLACEHOLDER}", f"[Bearer {'*' * len(VALUE)}]"
AUTHORITY = new_authority("A workspace")
CURL = f"curl -sS -m 60 -H 'Authorization: {UNCHANGED}'"


def secrets(value=VALUE, hosts=(API, FORGED), port=443, version=1):
    secret = BoundSecret(
        id=SECRET_ID, placeholder=PLACEHOLDER, value=value, hosts=[(each, port) for each in hosts]
    )
    certificate = issue_certificate(AUTHORITY, hosts)
    return Secrets(version=version, bound=[secret], authority=AUTHORITY.certificate, certificate=certificate)


@pytest.fixture
def keys_sent(host):
    """Returns the Authorization headers that the sites have received since the last call."""
    host.sites.take_requests()
    yield lambda: [request.get("authorization") for request in host.sites.take_requests()]
    host.client.settle_secret_uses(host.client.report().secret_uses)


def test_only_the_bound_host_gets_the_value(host, keys_sent):
    spec = host.boot(secrets=secrets())

    def sent_by(options):
        return host.shell(spec, f"{CURL} {options}"), keys_sent()

    assert sent_by(f"https://{API}/") == (SCRUBBED, [REAL])
    assert sent_by(f"--resolve {API}:443:{OTHER_PUBLIC} https://{API}/") == (SCRUBBED, [REAL])
    assert sent_by(f"-k https://{NEIGHBOUR}/")[1] == [UNCHANGED]
    assert sent_by(f"-k https://{WEB}/ -H 'Host: {API}'")[1] == [UNCHANGED]
    assert sent_by(f"-k https://{NEIGHBOUR}/ -H 'Host: {API}'")[1] == [UNCHANGED]
    assert sent_by(f"-k https://{API}:8443/")[1] == [UNCHANGED]
    assert sent_by(f"http://{API}/")[1] == [UNCHANGED]
    assert sent_by(f"-k --location-trusted https://{API}/redirect?to=https://{NEIGHBOUR}/")[1] == [
        REAL,
        UNCHANGED,
    ]

    for mismatch in (
        f"-H 'Host: {NEIGHBOUR}'",
        f"-H 'Host: {API}:8443'",
        f"-H 'Host: {API}/@{NEIGHBOUR}'",
        f"--request-target https://{NEIGHBOUR}/",
    ):
        assert sent_by(f"https://{API}/ {mismatch} -o /dev/null -w %{{http_code}}") == ("421", [])
    text, keys = sent_by(f"https://{FORGED}/")
    assert (f"The certificate of {FORGED} is not valid" in text, keys) == (True, [])

    host.shell(spec, f"{CURL} https://{API}/?{PLACEHOLDER} -d {PLACEHOLDER} | grep -F ']{PLACEHOLDER}'")
    assert [(use.sandbox_id, use.secret_id, use.host) for use in host.client.report().secret_uses] == [
        (spec.sandbox_id, SECRET_ID, API)
    ]


def test_no_echo_has_the_value_and_each_is_otherwise_whole(host, keys_sent):
    spec, whole = host.boot(secrets=secrets()), f"0123456789{SCRUBBED}abcdefghij"

    def answer(path, options=""):
        return host.shell(spec, f"{CURL} {options} 'https://{API}/{path}'")

    for path in ("echo", "dribble", "encoded?as=gzip", "encoded?as=deflate"):
        assert answer(path, "--compressed") == SCRUBBED
    assert answer("encoded?as=br").startswith("Sandglass: The server encoded its response")
    assert "7c41" not in answer("dribble", "--raw")
    assert [answer("head", "-I").count(text) for text in (SCRUBBED[1:-1], "Alt-Svc")] == [2, 0]
    assert all("*" * 20 in line for line in answer("spellings").splitlines())

    ranges = {"0-4": whole[:5], "19-22": "****", "40-": whole[40:], "-14": whole[-14:], "0-1,19-22": whole}
    assert {each: answer("ranged", f"-r {each}") for each in ranges} == ranges
    assert answer("ranged", f"-r {len(whole)}- -w %{{http_code}}") == "416"
    answer("echo", "-H 'Range: 0-9'"), answer("echo", "-d x -H 'Range: bytes=50-99'")
    assert [request["range"] for request in host.sites.take_requests()[-2:]] == ["0-9", "bytes=50-99"]

    basic = host.shell(spec, f"curl -sS -u me:{PLACEHOLDER} https://{API}/")
    login = base64.b64encode(f"me:{VALUE}".encode()).decode()
    assert (basic, keys_sent()[-1]) == (f"[Basic {'*' * len(login)}]", f"Basic {login}")


def test_events_and_web_sockets_are_not_held_up(host, keys_sent):
    spec = host.boot(secrets=secrets())
    script = f"""
        const socket = new WebSocket("wss://{API}/socket", {{headers: {{Authorization: "{UNCHANGED}"}}}});
        socket.onmessage = ({{data}}) => {{ console.log(data); if (data.length == 10) process.exit() }};
    """

    assert host.shell(spec, f"head -1 < <({CURL} -N https://{API}/events 2>&-)") == "data: first"
    assert host.shell(spec, f"node -e '{script}'").splitlines() == [SCRUBBED[1:-1], REAL[:10]]
    assert keys_sent() == [REAL, REAL]


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("image", ["default", pytest.param("own", marks=pytest.mark.thorough)])
def test_the_usual_tools_need_no_flags(host, keys_sent, image):
    options = {}
    if image == "own":
        layer = images.debian_layer("ca-certificates", "curl", "git", "npm", "python3-pip", "sudo", "wget")
        options["image_id"] = images.OciImage(layer).send_to(host.client)
    spec, login = host.boot(secrets=secrets(), **options), f"me:{PLACEHOLDER}@{API}"
    basic = f"Basic {base64.b64encode(f'me:{VALUE}'.encode()).decode()}"
    request = f'Request("https://{API}/", headers={{"Authorization": "{UNCHANGED}"}})'
    fetch = f'fetch("https://{API}/", {{headers: {{Authorization: "{UNCHANGED}"}}}})'
    npmrc = f"registry=https://{API}/npm/\\n//{API}/npm/:_authToken=${{KEY}}\\nupdate-notifier=false"

    for line, output, key in (
        (f"git ls-remote https://{login}/repository", "refs/heads/main", basic),
        (
            f"pip --disable-pip-version-check index versions -i https://{login}/simple tool",
            "tool (1.2)",
            basic,
        ),
        (f"printf '{npmrc}' > .npmrc; npm whoami", "someone", REAL),
        (f"python3 -c 'from urllib.request import *; print(urlopen({request}).read())'", SCRUBBED, REAL),
        (f"node -e '{fetch}.then(answer => answer.text()).then(console.log)'", SCRUBBED, REAL),
        (f"sudo -u nobody env -i {CURL} https://{API}/", SCRUBBED, REAL),
        (f"wget -qO- --header 'Authorization: {UNCHANGED}' https://{API}/", SCRUBBED, REAL),
    ):
        assert output in host.shell(spec, line, env={"KEY": PLACEHOLDER})
        assert keys_sent()[-1] == key


@pytest.mark.parametrize("has_bundle", [True, False])
def test_an_image_trusts_the_proxy_whatever_bundle_it_has(host, keys_sent, has_bundle):
    """The runtime's git is Debian's, and works in any image."""
    stranger = new_authority("The image's own").certificate
    files = dict.fromkeys(["etc/pki/tls/certs/ca-bundle.crt", "opt/own.pem"], stranger) if has_bundle else {}
    environment = {"variables": {"NODE_EXTRA_CA_CERTS": "/opt/own.pem"} if has_bundle else {}}
    spec = host.boot(
        image_id=images.busybox(files).send_to(host.client), environment=environment, secrets=secrets()
    )

    host.shell(spec, f"git ls-remote https://me:{PLACEHOLDER}@{API}/repository", uses_tools=True)

    assert VALUE.encode() in base64.b64decode(keys_sent()[-1].split()[1])
    for variable in ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        bundle = host.shell(spec, f"cat ${variable}")
        assert bundle.count(AUTHORITY.certificate.strip()) == 1
        assert bundle.count("BEGIN CERTIFICATE") > 1


ASK_ON_ONE_CONNECTION = f"""
import http.client, os, time
connection = http.client.HTTPSConnection("{API}")
for turn in "123":
    while not os.path.exists(turn):
        time.sleep(0.02)
    connection.request("GET", "/", headers={{"Authorization": "{UNCHANGED}"}})
    print(connection.getresponse().read().decode(), flush=True)
"""


def test_a_change_holds_from_the_next_request_even_on_an_open_connection(host, keys_sent):
    spec = host.boot()
    assert host.proxies() == []
    host.client.set_secrets(spec.id, secrets())
    asking = host.begin(spec, f"python3 << 'END'{ASK_ON_ONE_CONNECTION}END")

    def ask(turn):
        host.shell(spec, f"touch {turn}")
        eventually(lambda: len(host.output(spec, asking).splitlines()) == turn)

    ask(1)
    host.client.set_secrets(spec.id, secrets("the-second-value", version=3))
    host.client.set_secrets(spec.id, secrets(version=2))
    ask(2)
    host.client.set_secrets(spec.id, Secrets(version=4))
    ask(3)

    assert keys_sent() == [REAL, "Bearer the-second-value", UNCHANGED]
    assert report_of(host.client, spec).secrets_version == 4


def test_a_wildcard_and_a_port_can_be_bound_and_the_policy_still_decides(host, keys_sent):
    policy = NetworkPolicy(mode="allow", allow=[API])
    spec = host.boot(secrets=secrets(hosts=["*.web.test"], port=8443), network=policy)

    assert host.shell(spec, f"{CURL} https://{API}:8443/") == SCRUBBED
    host.shell(
        spec, f"{CURL} -k https://{API}/; ! {CURL} --resolve {NEIGHBOUR}:8443:{WEB} https://{NEIGHBOUR}:8443/"
    )

    assert keys_sent() == [REAL, UNCHANGED]
    assert [use.host for use in host.client.report().secret_uses] == [f"{API}:8443"]


def test_the_value_is_in_no_file_variable_or_saved_memory_and_goes_with_the_run(host, keys_sent):
    spec = host.boot(secrets=secrets())
    host.shell(
        spec,
        f"for p in echo head dribble spellings; do {CURL} -i https://{API}/$p; done > answers",
    )
    host.begin(spec, "echo $KEY > key; sleep 1000", env={"KEY": PLACEHOLDER})
    seen = host.shell(spec, "cat answers /proc/[0-9]*/environ 2>&-; true")
    assert (PLACEHOLDER in seen, VALUE in seen) == (True, False)

    (proxy,) = host.proxies()
    assert int(status(proxy, "Uid")) > 2**30
    assert (status(proxy, "CapEff"), status(proxy, "NoNewPrivs")) == ("0" * 16, "1")
    assert os.listdir(f"/proc/{proxy}/root") == []

    host.pause(spec)

    assert host.proxies() == []
    assert {"memory", "disk.ext4"} <= {part for path in holders(host, PLACEHOLDER) for part in path.parts}
    assert holders(host, VALUE) == []
    spec = host.resume(spec)
    assert host.shell(spec, f"{CURL} https://{API}/") == SCRUBBED


def holders(host, text):
    """Returns the host's files that hold the text. A disk is read without its holes."""
    files = [path for path in host.directory.path.rglob("*") if path.is_file() and path.suffix != ".xfs"]
    return [
        path
        for path in files
        if path.name != "network" and any(text.encode() in part for part in parts_of(path))
    ]


def parts_of(path):
    with path.open("rb", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            start = os.lseek(file.fileno(), file.tell(), os.SEEK_DATA)
            length = os.lseek(file.fileno(), start, os.SEEK_HOLE) - start
            yield os.pread(file.fileno(), length, start)


def test_a_frozen_sandbox_has_no_proxy(host, keys_sent):
    if host.backend != "gvisor":
        pytest.skip("Only gVisor freezes a sandbox because of a deleted file.")
    spec = host.boot(secrets=secrets())
    holder = host.begin(spec, "exec 3> file; rm file; echo held; sleep 1000")
    eventually(lambda: host.output(spec, holder))

    assert host.pause(spec, may_freeze=True).frozen_because
    assert host.proxies() == []
    spec = host.resume(spec.model_copy(update={"secrets": secrets("the-second-value")}))

    host.shell(spec, f"{CURL} https://{API}/")
    assert keys_sent() == ["Bearer the-second-value"]


def test_the_proxy_outlives_the_daemon_but_not_its_machine_and_no_use_is_lost(host, keys_sent):
    spec = host.boot(secrets=secrets())
    host.shell(spec, f"curl -sS https://{API}/")
    keys_sent()
    line = f"until {CURL} --resolve {API}:443:{WEB} https://{API}/ --stderr - | grep -q never; do sleep 0.1; done"
    host.begin(spec, line)
    eventually(keys_sent)

    host.kill()
    keys_sent()
    assert set(eventually(keys_sent)) == {REAL}
    host.start()
    assert report_of(host.client, spec).secrets_version == 1

    os.kill(host.proxies()[0], signal.SIGKILL)
    eventually(lambda: report_of(host.client, spec).secrets_version is None)
    host.client.set_secrets(spec.id, secrets("the-second-value"))
    eventually(lambda: "Bearer the-second-value" in keys_sent())

    watchdog = host.watchdog_of(spec)
    host.kill()
    os.kill(watchdog, signal.SIGKILL)
    eventually(lambda: not host.proxies())
    host.start()
    uses = host.client.report().secret_uses
    assert [use.host for use in uses] == [API, API]
    host.client.settle_secret_uses(uses)
    assert host.client.report().secret_uses == []
    assert list((host.directory.path / "secret-uses").iterdir()) == []
