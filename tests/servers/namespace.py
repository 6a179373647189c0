"""A network namespace for servers that listen on every address."""

import os
import sys
from pathlib import Path

from jobferry.sandbox.errors import Unavailable
from jobferry.sandbox.part import Part
from jobferry.sandbox.sshd import Sshd

_DAEMONS = (sys.executable, "-P", Path(__file__).with_name("network.py"))


class Isolated(Part):
    """A part whose daemons have only a loopback of their own. `inside` starts a command line there."""

    def _make_network(self):
        if os.geteuid() != 0:
            raise Unavailable("it needs root, for its network namespace")
        record = self.directory / "network.pid"
        argv = ["unshare", "--net", *_DAEMONS, "hold", record]
        self._start_daemon(
            "network", argv, ready=lambda: record.exists() and record.read_text().endswith("\n")
        )
        self._process = Path(f"/proc/{int(record.read_text())}")
        self.inside = ["nsenter", f"--net={self._process}/ns/net"]

    def _listens(self, port):
        sockets = "".join(table.read_text() for table in (self._process / "net").glob("tcp*"))
        return any(
            row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in map(str.split, sockets.splitlines())
        )


class LoginNode(Sshd):
    """Listens on the host's loopback, and serves each connection from inside a part's network."""

    def __init__(self, part):
        super().__init__(part.sandbox_directory, env=part.env)
        self._inside = part.inside

    def _start_daemon(self, name, argv, **options):
        serve = [*_DAEMONS, "serve", self.host, self.port]
        return super()._start_daemon(name, [*serve, *self._inside, *argv, "-i"], **options)
