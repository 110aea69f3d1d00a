"""A stand-in for Stripe's API, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.order = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.server.error_code:
            self.answer({"error": {"type": "invalid_request_error", "code": self.server.error_code}}, 400)
            return
        self.server.session = {
            "amount_total": int(self.server.order["line_items[0][price_data][unit_amount]"]),
            "object": "checkout.session",
            "id": "cs_1",
            "url": f"{self.server.url}/checkout",
            "client_reference_id": self.server.order["client_reference_id"],
            "payment_intent": "pi_1",
            "payment_status": "paid",
        }
        self.answer(self.server.session)

    def do_GET(self):
        if not self.path.startswith("/v1/"):
            self.send_response(200)
            self.end_headers()
            return
        self.answer({"object": "list", "data": [self.server.session] if "pi_1" in self.path else []})

    def answer(self, document, status=200):
        self.send_response(status if self.path.startswith("/v1/checkout/sessions") else 404)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@contextmanager
def stripe_stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.error_code, server.url = None, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
