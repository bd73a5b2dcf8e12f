"""Takes orders as HTTP requests. Fusebox talks to the broker."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer


class Orders(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", "0")))
        try:
            print("shipping", json.loads(body), flush=True)
        except ValueError:
            # A 400 blames the message, and a 500 would blame this service.
            self.send_response(400)
        else:
            self.send_response(204)
        self.end_headers()


address = ("127.0.0.1", int(os.environ.get("PORT", "8080")))
HTTPServer(address, Orders).serve_forever()
