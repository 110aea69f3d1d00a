"""Git hosts that differ from Gitea, for the tests."""

import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

_PASSED_ON = ("Authorization", "Content-Type", "Content-Encoding", "Git-Protocol")


class _Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class PlainGit(_Server):
    """git's own HTTP server, for the repositories in a folder. Gitea needs a newer git for SHA-256."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def answer(self, method, target, headers, body):
        path, _, query = target.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self._folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": headers.get("Git-Protocol", ""),
            "CONTENT_TYPE": headers.get("Content-Type", ""),
            "REMOTE_USER": "anyone",
            "REQUEST_METHOD": method,
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        run = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True, check=True
        )
        head, _, content = run.stdout.partition(b"\r\n\r\n")
        return 200, dict(line.split(": ") for line in head.decode().splitlines()), content


class GitFront(_Server):
    """A proxy in front of Gitea that fails on request, and also accepts Azure DevOps's form of URL."""

    def __init__(self, gitea):
        super().__init__()
        self._behind = gitea.url
        # Maps the end of a path to the statuses and headers that its next requests get.
        self.failures = {}

    def azure_url(self, project):
        return f"{self.url}/org/keeper/_git/{project.url.rpartition('/')[2]}"

    def answer(self, method, target, headers, body):
        for ending, failures in self.failures.items():
            if failures and target.partition("?")[0].endswith(ending):
                return *failures.pop(0), b""
        if azure := re.fullmatch(r"/org/keeper/_git/([^/]+)(.*)", target):
            if azure[1].endswith(".git"):
                return 404, {}, b""
            target = f"/keeper/{azure[1]}.git{azure[2]}"

        response = httpx.request(
            method, self._behind + target, headers=headers, content=body, timeout=60, trust_env=False
        )
        return response.status_code, {"Content-Type": response.headers["Content-Type"]}, response.content


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        headers = {name: self.headers[name] for name in _PASSED_ON if name in self.headers}
        status, headers, content = self.server.answer(self.command, self.path, headers, self._body())
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def log_message(self, *_):
        pass
