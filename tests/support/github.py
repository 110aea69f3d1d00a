"""A stand-in for the calls that only GitHub has, as its REST documentation describes them for Enterprise Server."""

import base64
import json
import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from sandboxes.git.packets import FLUSH, packet

APP_ID = "Iv1.abc123"
REPOSITORY = "/api/v3/repos/acme/app"


class GitHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self._key = rsa.generate_private_key(65537, 2048)
        self.pem = self._key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        ).decode()
        self.url = f"http://127.0.0.1:{self.server_port}/acme/app"
        self.tokens, self.pulls, self.comments = {}, [], {}
        # The next requests get these responses in place of the usual ones. Each is a status, headers and a body.
        self.failures = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, call, query, secret, body):
        if "installation" in call:
            return self._as_app(call, secret, body)

        rights = self.tokens.get(secret, {}).get("permissions", {})
        if call == "GET /acme/app.git/info/refs":
            if rights.get("contents") not in ("write", query["service"] == "git-upload-pack" and "read"):
                return 403, {"message": f"Bad credentials: {secret}"}
            head = packet(b"1" * 40 + b" refs/heads/main\0symref=HEAD:refs/heads/main\n")
            return 200, packet(f"# service={query['service']}\n".encode()) + FLUSH + head + FLUSH
        if rights.get("pull_requests") != "write":
            return 403, {}
        return self._about_pulls(call.replace(REPOSITORY, ""), query, body)

    def _as_app(self, call, secret, body):
        try:
            claims = jwt.decode(secret, self._key.public_key(), ["RS256"], issuer=APP_ID)
        except jwt.InvalidTokenError:
            return 401, {}
        if not claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600:
            return 401, {}
        if call == f"GET {REPOSITORY}/installation":
            return 200, {"id": 7}
        if call == "POST /api/v3/app/installations/7/access_tokens":
            self.tokens[token := f"ghs_{os.urandom(18).hex()}"] = body
            return 201, {"token": token}
        return 404, {}

    def _about_pulls(self, call, query, body):
        if call == "POST /pulls":
            if any(pull["head"] == body["head"] for pull in self.pulls):
                return 422, {"message": "Validation Failed"}
            self.pulls.append(body | {"id": 900, "html_url": f"{self.url}/pull/{len(self.pulls) + 1}"})
            return 201, self.pulls[-1]
        if call == "GET /pulls":
            return 200, [pull for pull in self.pulls if f"acme:{pull['head']}" == query["head"]]
        if call == "GET /pulls/1":
            return 200, {"id": 900}
        if call == "POST /issues/1/comments":
            self.comments[number := 2**32 + time.time_ns() % 10**9] = body["body"]
            return 201, {"id": number, "html_url": f"{self.url}/pull/1#issuecomment-{number}"}
        if (edit := re.fullmatch(r"PATCH /issues/comments/(\d+)", call)) and int(edit[1]) in self.comments:
            self.comments[number := int(edit[1])] = body["body"]
            return 200, {"id": number, "html_url": f"{self.url}/pull/1#issuecomment-{number}"}
        return 404, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        address, (scheme, _, secret) = (
            urlsplit(self.path),
            self.headers.get("Authorization", "").partition(" "),
        )
        if scheme == "Basic":
            secret = base64.b64decode(secret).decode().removeprefix("x-access-token:")
        query = dict(parse_qsl(address.query))
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")

        if self.server.failures:
            status, headers, answer = self.server.failures.pop(0)
        else:
            headers = {}
            status, answer = self.server.answer(f"{self.command} {address.path}", query, secret, body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        if isinstance(answer, bytes):
            self.send_header("Content-Type", f"application/x-{query['service']}-advertisement")
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass
