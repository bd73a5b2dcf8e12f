"""A service that can be broken, and knows nothing of Fusebox."""

import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Prices(BaseHTTPRequestHandler):
    is_broken = False

    def do_GET(self) -> None:
        if Prices.is_broken:
            self.respond(500, b'{"error": "broken"}')
        else:
            self.respond(200, b'{"tea": 3}')

    def do_POST(self) -> None:
        Prices.is_broken = self.path == "/break"
        self.respond(200, b"{}")

    def respond(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


address = ("127.0.0.1", int(os.environ.get("PORT", "8080")))
ThreadingHTTPServer(address, Prices).serve_forever()
