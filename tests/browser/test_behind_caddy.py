"""The portal and its previews over HTTPS, behind Caddy with the file from `deploy/`."""

import socket
import ssl
import subprocess
import uuid
from pathlib import Path

import pytest

from benchmarks.support.baselines import free_port
from tests.settings import PLAIN_ENVIRONMENT
from tests.support.chromium import sign_in
from tests.support.host_daemon import BACKENDS
from tests.support.live import Live
from tests.support.previews import serve
from tests.support.waiting import eventually

pytestmark = pytest.mark.thorough

CADDYFILE = Path(__file__).parents[2] / "deploy/Caddyfile"
STREAMS = """() => Promise.all([
    new Promise((resolve) => { new EventSource("/events").onmessage = ({data}) => resolve(data) }),
    new Promise((resolve) => {
        const socket = new WebSocket(`wss://${location.host}/socket`);
        socket.onopen = () => socket.send("hello");
        socket.onmessage = ({data}) => resolve(data);
    }),
])"""


@pytest.fixture
def live(tmp_path, monkeypatch):
    """Caddy is its own certificate authority here, and listens only on loopback."""
    inner, outer = free_port(), free_port()
    options = ["admin off", "local_certs", "skip_install_trust", "auto_https disable_redirects"]
    options += ["default_bind 127.0.0.1", f"https_port {outer}", f"http_port {free_port()}"]
    text = CADDYFILE.read_text().replace("{", "\n".join(["{", *options]), 1).replace(":8000", f":{inner}")
    text = text.replace("sandglass.example.com", "localhost").replace("example.net", "localhost")
    (tmp_path / "Caddyfile").write_text(text)
    authority = tmp_path / "caddy/pki/authorities/local/root.crt"
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))

    settings = {
        "SANDGLASS_PUBLIC_URL": f"https://localhost:{outer}",
        "SANDGLASS_PREVIEW_DOMAIN": "previews.localhost",
    }
    (installation := Live(BACKENDS[-1], **settings)).port = inner
    homes = dict.fromkeys(["XDG_DATA_HOME", "XDG_CONFIG_HOME"], str(tmp_path))
    with subprocess.Popen(["caddy", "run"], cwd=tmp_path, env=PLAIN_ENVIRONMENT | homes) as caddy:
        try:
            eventually(authority.exists)
            with installation:
                yield installation
        finally:
            caddy.kill()


def test_only_a_real_preview_gets_a_certificate_and_it_works_with_cookies_of_its_own(live, browser):
    serve(box := live.create())
    url = box.expose(3000).url

    def shake_hands(sandbox_id):
        with socket.create_connection(("127.0.0.1", live.port)) as connection:
            name = f"3000-{sandbox_id}.previews.localhost"
            ssl.create_default_context().wrap_socket(connection, server_hostname=name).close()

    shake_hands(box.id)
    with pytest.raises(ssl.SSLError, match="alert"):
        shake_hands(uuid.uuid4())

    with browser.new_context(ignore_https_errors=True) as context:
        sign_in(page := context.new_page(), live.sign_in_link())
        page.goto(f"{url}page")

        assert (page.url, page.title()) == (f"{url}page", "App")
        assert page.evaluate(STREAMS) == ["first", "hello"]
        assert "cookie" not in page.evaluate("fetch('/').then((answer) => answer.json())")
        assert {cookie["name"].partition("-")[0] for cookie in context.cookies()} == {"__Host"}
        assert page.goto(f"{live.url}/w/main/").status == 200
