"""The sandbox's Slurm with slurmrestd, which speaks plain HTTP on loopback."""

import secrets

from jobferry.sandbox import ports
from jobferry.sandbox.directories import write_file
from jobferry.sandbox.slurm import PACKAGES, Slurm


class SlurmWithRest(Slurm):
    packages = (*PACKAGES, "slurmrestd", "slurm-wlm-jwt-plugin")

    def _start(self):
        key = write_file(self.directory / "jwt.key", secrets.token_bytes(32), 0o600)
        jwt = f"AuthAltTypes=auth/jwt\nAuthAltParameters=jwt_key={key}\n"
        self._extra_conf = jwt + self._extra_conf
        super()._start()
        if self.accounting:
            self.daemon("slurmdbd").stop()
            with (self.directory / "slurmdbd.conf").open("a") as conf:
                conf.write(jwt)
            self.daemon("slurmdbd").start()
        self.port = self._reserve_port()
        plugins = "v0.0.38,dbv0.0.38" if self.accounting else "v0.0.38"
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

    def token(self, seconds=86400, user=None):
        """As `scontrol token` prints it."""
        done = self.run("scontrol", "token", f"username={user or self.account.user}", f"lifespan={seconds}")
        assert done.returncode == 0, done.stderr
        return done.stdout
