"""`jobferry board` as a process, and a link to the API server that a test can cut."""

import contextlib
import socket
import threading

import yaml

from tests.harness.cli import Cli
from tests.harness.cluster import GROUP

# The Role that docs/guides/board.md gives.
VIEWER_RULES = [
    {
        "apiGroups": [GROUP[0]],
        "resources": ["batchjobs", "cronbatchjobs", "batchbackends"],
        "verbs": ["get", "list", "watch"],
    }
]


@contextlib.contextmanager
def board(cli, *options):
    """The process, with its `url`. It must stop cleanly, and have said nothing but its greeting."""
    with cli.started("board", *options) as process:
        process.url = process.stdout.readline().strip()
        assert process.url, process.stderr.read()
        yield process
        process.terminate()
        output, errors = process.communicate()
        assert (process.returncode, output, len(errors.splitlines())) == (0, "", 1), errors


class Link(contextlib.AbstractContextManager):
    def __init__(self, port):
        self._port, self._sockets, self.up = port, [], True
        self._listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def used_by(self, cli):
        config = yaml.safe_load(cli.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        path = cli.kubeconfig.with_suffix(".linked")
        path.write_text(yaml.safe_dump(config))
        return Cli(path)

    def cut(self):
        self.up = False
        while self._sockets:
            _close(self._sockets.pop())

    def __exit__(self, *_):
        _close(self._listener)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if not self.up:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=_copy, args=ends, daemon=True).start()


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def _close(connection):
    with contextlib.suppress(OSError), connection:
        connection.shutdown(socket.SHUT_RDWR)
