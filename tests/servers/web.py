"""A web server that keeps its files in memory, and can be made to fail."""

import contextlib
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        content = self.server.files.get(self._name())
        self._answer(404 if content is None else 200, content or b"")

    do_HEAD = do_GET

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.server.faults[self._name()]:
            self.server.files[self._name()] = content
        self._answer(201, b"")

    def log_message(self, *_):
        self.server.requests.append((self.command, self._name(), self.headers["Authorization"]))

    def _name(self):
        return unquote(self.path[1:].partition("?")[0])

    def _answer(self, status, content):
        faults = self.server.faults[self._name()]
        fault = faults.pop(0) if faults else status
        self.send_response(200 if fault == "cut" else fault)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content[:-1] if fault == "cut" else content)


@contextlib.contextmanager
def serving(handler=Handler):
    """`faults` has, by name, what the next requests get: a status, or "cut" for a body that breaks off."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.files, server.faults, server.requests = {}, defaultdict(list), []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
