"""An OpenSSH server that lets one user in, with keys of its own."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

import asyncssh

from jobferry.sandbox import debian, ports
from jobferry.sandbox.account import Account
from jobferry.sandbox.daemon import Daemon
from jobferry.sandbox.directories import write_file
from jobferry.sandbox.part import Part

PACKAGES = ("openssh-server",)

# The first value of a setting wins, so the caller's come first.
SSHD_CONF = """\
{extra}
ListenAddress {host}:{port}
HostKey "{directory}/host_key"
PidFile none
AllowUsers {user}
AuthenticationMethods publickey
AuthorizedKeysFile "{directory}/authorized_keys"
# It would refuse any key file under /tmp.
StrictModes no
UsePAM no
Subsystem sftp internal-sftp
SetEnv {variables}
"""


class Sshd(Part):
    """Runs an OpenSSH server. Every session gets `env`, and lines in `extra_conf` override sshd_config's."""

    template = SSHD_CONF
    host = ports.LOOPBACK
    port: int
    account: Account
    user: str
    home: Path
    private_key: str
    known_hosts: str
    daemon: Daemon

    def __init__(
        self,
        directory: Path,
        *,
        env: Mapping[str, str] | None = None,
        extra_conf: str = "",
        account: Account | None = None,
    ) -> None:
        super().__init__(directory, "sshd")
        self._env = dict(env or {})
        self._extra_conf = extra_conf
        self._account = account

    def _start(self) -> None:
        self.account = self._account or Account(self.sandbox_directory)
        self.user, self.home = self.account.user, self.account.home
        programs = debian.unpack("sshd", PACKAGES, self.directory / "programs")
        self.port = self._reserve_port()
        self._make_keys()
        variables = {**self._env, "SANDBOX_ENV": str(self._write_profile())}
        conf = self.template.format(
            extra=self._extra_conf,
            host=self.host,
            port=self.port,
            directory=self.directory,
            user=self.user,
            variables=" ".join(_quote(f"{name}={value}") for name, value in variables.items()),
        )
        conf += _release_settings(programs)
        argv = [programs.program("sshd"), "-D", "-e", "-f", write_file(self.directory / "sshd_config", conf)]
        self.daemon = self._start_daemon(
            "sshd",
            self.account.visible_to([str(word) for word in argv]),
            env=programs.env,
            ready=lambda: ports.listening(self.port),
            workers="sshd",
        )

    def _make_keys(self) -> None:
        host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
        write_file(self.directory / "host_key", host_key.export_private_key(), 0o600)
        write_file(self.directory / "authorized_keys", user_key.export_public_key())
        self.private_key = user_key.export_private_key().decode()
        self.known_hosts = f"[{self.host}]:{self.port} {host_key.export_public_key().decode()}"

    def _write_profile(self) -> Path:
        """Restore the variables in a login shell, where /etc/profile resets PATH."""
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in self._env.items())
        script = write_file(self.directory / "env.sh", exports)
        profile = self.home / ".profile"
        # Several servers can share the home, so each names its own script.
        if not profile.exists():
            write_file(profile, f'. "${{SANDBOX_ENV:-{script}}}"\n')
            os.chown(profile, self.account.uid, self.account.gid)
        return script


def _release_settings(programs: debian.Programs) -> str:
    """Return the settings that newer releases of OpenSSH need, and that older ones would refuse."""
    lines = []
    # sshd looks for its helpers where they would be installed: one since 9.8, and two since 10.0.
    for helper in programs.root.glob("usr/lib*/openssh/sshd-session"):
        # Since 9.8 it also shuts out an address after failed logins, and here all clients share one.
        lines += [f"SshdSessionPath {_quote(str(helper))}", "PerSourcePenalties no"]
    for helper in programs.root.glob("usr/lib*/openssh/sshd-auth"):
        lines.append(f"SshdAuthPath {_quote(str(helper))}")
    return "".join(f"{line}\n" for line in lines)


def _quote(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
