"""A MariaDB server with one empty database."""

import os
import secrets
from pathlib import Path

from jobferry.sandbox import commands, debian, ports
from jobferry.sandbox.directories import write_file
from jobferry.sandbox.part import Part

# The client package has a program that mariadb-install-db calls.
PACKAGES = ("mariadb-server-core", "mariadb-client-core")


class MariaDB(Part):
    """Runs MariaDB with one empty database. The database and its owner are both called `name`."""

    port: int

    def __init__(self, directory: Path, name: str) -> None:
        super().__init__(directory, "mariadb")
        self.name = name
        self.password = secrets.token_hex(16)

    def _start(self) -> None:
        self.directory.chmod(0o700)
        programs = debian.unpack("mariadb", PACKAGES, self.directory / "programs")
        self.port = self._reserve_port()
        options = [
            "--no-defaults",
            f"--basedir={programs.root / 'usr'}",
            f"--datadir={self.directory / 'data'}",
            # At its start it removes the temporary tables that it finds, even another server's.
            f"--tmpdir={self.directory}",
            "--skip-name-resolve",
            "--innodb-log-file-size=8M",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        commands.output([programs.program("mariadb-install-db"), *options, "--skip-test-db"], programs.env)
        # Left to create the database, slurmdbd would connect again with the handle of its failed first try.
        # libmariadb 11.8.9 then allows no columns in a result, and slurmdbd dies at its first query.
        setup = (
            f"CREATE DATABASE IF NOT EXISTS {self.name};\n"
            f"GRANT ALL ON {self.name}.* TO {self.name}@'{ports.LOOPBACK}' IDENTIFIED BY '{self.password}';\n"
        )
        argv: commands.Argv = [
            programs.program("mariadbd"),
            *options,
            # It runs as root only if told to.
            *(["--user=root"] if os.geteuid() == 0 else []),
            f"--init-file={write_file(self.directory / 'init.sql', setup, 0o600)}",
            f"--socket={self.directory / 'mariadb.sock'}",
            f"--bind-address={ports.LOOPBACK}",
            f"--port={self.port}",
        ]
        self._start_daemon("mariadb", argv, env=programs.env, ready=lambda: ports.listening(self.port))
