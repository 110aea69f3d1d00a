"""A server to put behind a preview, and a client for it. Python does not look names under `localhost` up."""

import socket
from urllib.parse import urlsplit

import httpx
from websockets.sync.client import connect

SERVER = r"""
import base64, hashlib, json, sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

class App(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        self.query = parse_qsl((url := urlsplit(self.path)).query)
        getattr(self, "on_" + url.path[1:], self.on_echo)()

    do_POST = do_HEAD = do_GET

    def log_message(self, *_):
        pass

    def begin(self, status=200, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()

    def reply(self, body, status=200, headers=()):
        self.begin(status, [("Content-Length", len(body)), *headers])
        self.wfile.write(body if self.command != "HEAD" else b"")

    def on_echo(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with open("requests", "a") as log:
            print(self.command, self.path, file=log)
        self.reply(json.dumps({"path": self.path, **{k.lower(): v for k, v in self.headers.items()}}).encode())

    def on_headers(self):
        self.reply(b"", 200, self.query)

    def on_page(self):
        self.reply(b"<!doctype html><title>App</title><h1>The app</h1>", 200, [("Content-Type", "text/html")])

    def on_duplex(self):
        self.begin(200, [("Transfer-Encoding", "chunked")])
        while size := int(line := self.rfile.readline(), 16):
            self.wfile.write(line + self.rfile.read(size + 2))
        self.wfile.write(line + self.rfile.readline())

    def on_digest(self):
        digest, left = hashlib.sha256(), int(self.headers["Content-Length"])
        while left and (data := self.rfile.read(min(left, 2**20))):
            digest.update(data)
            left -= len(data)
        self.reply(digest.hexdigest().encode())

    def on_large(self):
        self.begin(200, [("Content-Length", (count := int(self.query[0][1])) * 2**20)])
        for _ in range(count):
            self.wfile.write(bytes(2**20))

    def on_events(self):
        self.begin(200, [("Content-Type", "text/event-stream")])
        self.wfile.write(b"data: first\n\n")
        self.rfile.read()
        open("events-ended", "w").close()
        self.close_connection = True

    def on_hanging(self):
        with open("hanging", "a") as log:
            print("asked", file=log)
        self.close_connection = not self.rfile.read()

    def on_broken(self):
        self.begin(200, [("Transfer-Encoding", "chunked")])
        self.wfile.write(b"4\r\nhalf\r\n")
        self.close_connection = True

    def on_socket(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.begin(101, [("Upgrade", "websocket"), ("Connection", "Upgrade"), ("Sec-WebSocket-Accept", accept)])
        while (head := self.rfile.read(6))[:1] == b"\x81":
            text = bytes(byte ^ head[2 + n % 4] for n, byte in enumerate(self.rfile.read(head[1] & 127)))
            self.wfile.write(bytes([0x81, len(text)]) + text)
        self.close_connection = True

ThreadingHTTPServer.request_queue_size, ThreadingHTTPServer.handle_error = 1024, lambda *_: None
server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), App)
print("listening", flush=True)
server.serve_forever()
"""


def serve(sandbox, port=3000):
    next(iter(sandbox.exec(["python3", "-c", SERVER, str(port)], background=True)))


class Visitor(httpx.Client):
    """Sends every request to the portal's address, under the preview's name."""

    def __init__(self, url, token=None):
        self.url = urlsplit(url)
        self.own_headers = {"Sandglass-Token": token} if token else {}
        headers = {"Host": self.url.netloc, **self.own_headers}
        super().__init__(
            base_url=f"http://127.0.0.1:{self.url.port}",
            headers=headers,
            timeout=120,
            trust_env=False,
            verify=False,
        )

    def connection(self):
        return socket.create_connection(("127.0.0.1", self.url.port), 60)

    def head_for(self, line, *more):
        headers = [
            f"Host: {self.url.netloc}",
            *(f"{name}: {value}" for name, value in self.own_headers.items()),
        ]
        return "\r\n".join([f"{line} HTTP/1.1", *headers, *more, "", ""]).encode()

    def web_socket(self, query=""):
        address = f"ws://{self.url.netloc}/socket?{query}"
        return connect(address, sock=self.connection(), additional_headers=self.own_headers, close_timeout=1)
