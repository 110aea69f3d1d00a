"""An SMTP server on loopback, which keeps the plain text of each message."""

import email
import email.policy
import threading
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer


class _Session(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.strip().upper() == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                message = email.message_from_bytes(
                    b"".join(iter(self.rfile.readline, b".\r\n")), policy=email.policy.default
                )
                self.server.messages.append(message.get_body(["plain"]).get_content())
            self.wfile.write(b"250 ok\r\n")


@contextmanager
def mail_server():
    with ThreadingTCPServer(("127.0.0.1", 0), _Session) as server:
        server.messages, server.url = [], f"smtp://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
