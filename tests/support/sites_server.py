"""The server of `sites`. It logs each request, gives its headers back in many forms, and ends with standard input."""

import base64
import contextlib
import gzip
import hashlib
import json
import re
import ssl
import sys
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, quote, urlsplit

ADDRESS, FORGED = sys.argv[1:]
MEGABYTE = bytes(range(256)) * 4096


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        self.query, self.key = dict(parse_qsl(url.query)), self.headers.get("Authorization", "").encode()
        self.content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with open("requests", "a") as log:
            print(json.dumps({"path": url.path, **{k.lower(): v for k, v in self.headers.items()}}), file=log)
        getattr(self, f"on_{url.path.split('/')[1]}", self.on_echo)()

    do_POST = do_HEAD = do_GET

    def log_message(self, *_):
        pass

    def reply(self, body, status=200, reason=None, **headers):
        self.send_response(status, reason)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def on_echo(self):
        self.reply(b"[%s]%s" % (self.key, self.content))

    def on_head(self):
        self.reply(b"", 200, self.key.decode(), X_Echo=self.key.decode(), Alt_Svc='h3=":443"')

    def on_spellings(self):
        text = self.key.decode()
        spelt = [
            json.dumps(text).replace("/", "\\/"),
            quote(text, safe=""),
            base64.b64encode(self.key).decode(),
        ]
        self.reply("\n".join(spelt).encode())

    def on_encoded(self):
        """Encodes the echo whatever the client accepts."""
        encode = {
            "gzip": lambda data: gzip.compress(data[:12]) + gzip.compress(data[12:]),
            "deflate": zlib.compress,
        }
        self.reply(encode.get(self.query["as"], bytes)(b"[%s]" % self.key), Content_Encoding=self.query["as"])

    def on_dribble(self):
        self.reply(b"", Content_Length=None, Transfer_Encoding="chunked")
        for byte in b"[%s]" % self.key:
            self.wfile.write(b"1\r\n%c\r\n" % byte)
            time.sleep(0.002)
        self.wfile.write(b"0\r\nX-Trailer: %s\r\n\r\n" % self.key)

    def on_events(self):
        self.reply(b"data: first\n\n", Content_Length=None)
        self.rfile.read()

    def on_ranged(self):
        body = b"0123456789[%s]abcdefghij" % self.key
        if not (asked := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))):
            return self.reply(body)
        first = int(asked[1]) if asked[1] else max(len(body) - int(asked[2]), 0)
        last = min(int(asked[2]) if asked[1] and asked[2] else len(body), len(body) - 1)
        return self.reply(body[first : last + 1], 206, Content_Range=f"bytes {first}-{last}/{len(body)}")

    def on_redirect(self):
        self.reply(b"", 302, Location=self.query["to"])

    def on_socket(self):
        """Sends the echo as one message in two frames, and then a message that ends as the echo begins."""
        answer = f"{self.headers['Sec-WebSocket-Key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()
        accept = base64.b64encode(hashlib.sha1(answer).digest()).decode()
        self.reply(
            b"",
            101,
            Content_Length=None,
            Upgrade="websocket",
            Connection="Upgrade",
            Sec_WebSocket_Accept=accept,
        )
        for first_byte, data in ((0x01, self.key[:12]), (0x80, self.key[12:]), (0x81, self.key[:10])):
            self.wfile.write(bytes([first_byte, len(data)]) + data)
        self.rfile.read(2)
        self.close_connection = True

    def on_large(self):
        count = int(self.query["megabytes"])
        self.reply(b"", Content_Length=count * len(MEGABYTE))
        for _ in range(count):
            self.wfile.write(MEGABYTE)

    def on_repository(self):
        """A git repository, by the simplest protocol."""
        if not self.key:
            return self.reply(b"", 401, WWW_Authenticate='Basic realm="git"')
        return self.reply(
            b"%s\trefs/heads/main\n" % (b"1" * 40) if "refs" in self.path else b"ref: refs/heads/main\n"
        )

    def on_simple(self):
        self.reply(b'<a href="tool-1.2.tar.gz">tool-1.2.tar.gz</a>', Content_Type="text/html")

    def on_npm(self):
        self.reply(b'{"username": "someone"}', Content_Type="application/json")


class Server(ThreadingTCPServer):
    allow_reuse_port = daemon_threads = True
    request_queue_size = 128

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError):
            if self.server_address[1] % 1000 == 443:
                request = good.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, client_address)


def context_with(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return context


def choose_certificate(connection, name, _):
    if name == FORGED:
        connection.context = forged


good, forged = context_with("good.pem"), context_with("forged.pem")
good.sni_callback = choose_certificate
for port in (80, 8080, 443, 8443):
    threading.Thread(target=Server((ADDRESS, port), Site).serve_forever, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
