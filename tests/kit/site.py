"""A web server of the test's own, on loopback."""

import contextlib
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site:
    def __init__(self, pem=None):
        self.requests = []  # Each as its method and target.
        self.headers = []
        self._pages = {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        if pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(pem)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self._server.site = self
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def url(self, path="/", host="localhost"):
        return f"http://{host}:{self.port}{path}"

    def serve(self, path, body="", status=200, **headers):
        """`body` is text, bytes, or a function that gives pieces for as long as it likes."""
        self._pages[path] = status, {"content_type": "text/html; charset=utf-8"} | headers, body

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server.site
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site.requests.append(f"{self.command} {self.path}")
        site.headers.append(self.headers)
        status, headers, body = site._pages.get(self.path, (404, {}, "Nothing here."))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for piece in body() if callable(body) else [body, sent]:
                self.wfile.write(piece.encode() if isinstance(piece, str) else piece)

    do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass
