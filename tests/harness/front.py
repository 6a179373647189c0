"""A TLS proxy on loopback, as sites put before a service. It counts requests and injects faults."""

import contextlib
import http.client
import http.server
import select
import ssl
import threading
from dataclasses import dataclass, field

from jobferry.sandbox.certificates import Authority
from jobferry.sandbox.directories import unused_directory
from tests.servers.arex import LOOPBACK

_OF_ONE_HOP = ("connection", "transfer-encoding", "content-length", "host")


@dataclass
class Message:
    """A request has a `line`, such as "GET /jobs", and an answer a `status`."""

    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    line: str = ""
    phrase: str | None = None


def page(status, **headers):
    """A fault: every request gets a page of HTML."""
    return lambda request, forward: Message(
        b"<html>s3cr3t</html>", status, {"Content-Type": "text/html", **headers}
    )


class Front(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, directory, connect):
        super().__init__(("127.0.0.1", 0), _Handler)
        authority = Authority(unused_directory(directory, "front"))
        pair, self._tls = (
            authority.issue("host", "CN=front", LOOPBACK),
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        )
        self._tls.load_cert_chain(pair.certificate, pair.key)
        self.url, self.ca_bundle = (
            f"https://127.0.0.1:{self.server_address[1]}",
            authority.certificate.read_text(),
        )
        self._connect, self.requests = connect, []
        self.fault = None
        """Given a request and `forward`, it returns the answer, or None to hang up."""
        threading.Thread(target=self.serve_forever, args=[0.2], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def finish_request(self, client, address):
        with contextlib.suppress(OSError), self._tls.wrap_socket(client, server_side=True) as secured:
            super().finish_request(secured, address)

    def forward(self, request):
        try:
            with contextlib.closing(self._connect()) as connection:
                connection.request(*request.line.split(), request.body or None, request.headers)
                answer = connection.getresponse()
                return Message(answer.read(), answer.status, dict(answer.headers), phrase=answer.reason)
        except (OSError, http.client.HTTPException):
            return page(502)(request, None)


class Tunnel(Front):
    """Ends TLS and passes on every byte as it is, so that the client meets the service's own HTTP."""

    def finish_request(self, client, address):
        with (
            contextlib.suppress(OSError),
            self._tls.wrap_socket(client, server_side=True) as secured,
            contextlib.closing(self._connect()) as connection,
        ):
            connection.connect()
            peers = {secured: connection.sock, connection.sock: secured}
            while True:
                (source, *_) = [secured] if secured.pending() else select.select(peers, [], [])[0]
                if not (data := source.recv(2**16)):
                    return
                peers[source].sendall(data)


class _Handler(http.server.BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        front, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Message(body, headers=_passed_on(self.headers), line=f"{self.command} {self.path}")
        front.requests.append(Message(headers=request.headers, line=request.line))
        answer = fault(request, front.forward) if (fault := front.fault) else front.forward(request)
        if answer is None:
            return
        lengths = [value for name, value in answer.headers.items() if name.lower() == "content-length"]
        length = lengths[0] if lengths and self.command == "HEAD" else len(answer.body)
        self.send_response_only(answer.status, answer.phrase)
        for name, value in (_passed_on(answer.headers) | {"Content-Length": length}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else answer.body)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET


def _passed_on(headers):
    return {name: value for name, value in headers.items() if name.lower() not in _OF_ONE_HOP}
