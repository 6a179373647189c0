"""The sandbox's Slurm in any of the releases that the tests meet, with or without slurmrestd."""

import contextlib
import http.client
import json
import secrets

from jobferry.backends.service.slurmrest.replies import Paths
from jobferry.sandbox import ports, slurm_conf
from jobferry.sandbox.directories import write_file
from jobferry.sandbox.slurm import PACKAGES, Slurm
from tests.servers import releases

_OWN = ("usr/*bin/*", "usr/lib/*/slurm-wlm/*.so*", "usr/lib/*/libslurm*")


class SlurmRelease(Slurm):
    def __init__(self, directory, version=None, **options):
        super().__init__(directory, **options)
        self.version = version or next(iter(releases.SLURM))

    def _unpack(self):
        # With and without slurmrestd, they share one download.
        packages = (*PACKAGES, "slurmrestd", "slurm-wlm-jwt-plugin")
        return releases.unpack("slurm", releases.SLURM[self.version], packages, self.directory, own=_OWN)


class SlurmWithRest(SlurmRelease):
    """slurmrestd speaks plain HTTP on loopback."""

    def _start(self):
        key = write_file(self.directory / "jwt.key", secrets.token_bytes(32), 0o600)
        self._jwt = {"AuthAltTypes": "auth/jwt", "AuthAltParameters": f"jwt_key={key}"}
        self._extra_conf = slurm_conf.render(self._jwt) + self._extra_conf
        super()._start()
        self.port = self._reserve_port()
        own, database = ("v0.0.38", "dbv0.0.38") if self.version == "22.05" else ("slurmctld", "slurmdbd")
        plugins = f"{own},{database}" if self.accounting else own
        # It refuses to run as root. With any SLURM_JWT, it passes on its callers' tokens.
        unprivileged = [
            "setpriv",
            "--reuid=nobody",
            "--regid=nogroup",
            "--clear-groups",
            "env",
            "SLURM_JWT=x",
        ]
        server = [self._programs.program("slurmrestd"), "-a", "rest_auth/jwt", "-s", plugins]
        self._serve("slurmrestd", [*unprivileged, *server, f"{ports.LOOPBACK}:{self.port}"], self.port)

    def _start_accounting(self, common):
        # With a restart of slurmdbd instead, slurmctld would miss the accounts that are added meanwhile.
        return super()._start_accounting(common | self._jwt)

    def get(self, path):
        """slurmrestd's answer to the sandbox's user."""
        token = self.token().strip().removeprefix("SLURM_JWT=")
        with contextlib.closing(
            http.client.HTTPConnection(ports.LOOPBACK, self.port, timeout=90)
        ) as connection:
            connection.request(
                "GET", path, headers={"X-SLURM-USER-NAME": self.account.user, "X-SLURM-USER-TOKEN": token}
            )
            return json.load(connection.getresponse())

    def api_versions(self):
        return sorted(Paths(**self.get("/openapi/v3")).versions("slurm"))

    def token(self, seconds=86400, user=None):
        """As `scontrol token` prints it."""
        done = self.run("scontrol", "token", f"username={user or self.account.user}", f"lifespan={seconds}")
        assert done.returncode == 0, done.stderr
        return done.stdout
