"""Login nodes as sites set them up. Each is a real sshd, with an account and PAM rules of its own."""

import os
import re
from pathlib import Path
from shlex import quote

import asyncssh

from jobferry.sandbox import commands
from jobferry.sandbox.account import Account
from jobferry.sandbox.directories import unused_directory, write_file
from jobferry.sandbox.errors import Unavailable
from jobferry.sandbox.sshd import Sshd

PASSWORD = "open sesame"
_HASH = "$6$jobferry$IAlE5lVBaqkXGjS0mgEEoLm5pS0IcAjBHuUwhfsy6dTLx2D8ZtstcuKvERaKoZ0H6c358931caMvnn4sIHMfP1"
# sshd leaves accounts and sessions to PAM too.
_PAM = "{rules}\naccount required pam_permit.so\nsession required pam_permit.so\n"


def new_key():
    return asyncssh.generate_private_key("ssh-ed25519")


def path_without_slurm(directory):
    """A PATH with this machine's programs, except Slurm's, which it may have installed."""
    folder = unused_directory(directory, "no-slurm")
    slurm = ("sacct", "salloc", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun")
    for program in {
        path.name: path for name in ("/bin", "/usr/bin") for path in Path(name).iterdir()
    }.values():
        if program.name not in slurm:
            (folder / program.name).symlink_to(program)
    return folder


class _Account(Account):
    def __init__(self, directory, shell, mounts, libraries):
        super().__init__(directory)
        if mounts and os.geteuid() != 0:
            raise Unavailable("it needs root, for a mount namespace")
        self._mounts, self._libraries = mounts, libraries
        passwd = self.etc / "passwd"
        entry = f"{self.user}:{_HASH}:{self.uid}:{self.gid}::{self.home}:{shell}"
        passwd.write_text(re.sub(f"(?m)^{self.user}:.*", lambda _: entry, passwd.read_text()))

    def visible_to(self, argv):
        """The mounts follow the parent's unshare."""
        lines = [f"mount --bind {quote(str(source))} {target}" for target, source in self._mounts.items()]
        if self._libraries:
            lines.append(f"export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:{quote(self._libraries)}")
        return super().visible_to([*commands.after_script("\n".join(lines)), *argv])


class LoginNode(Sshd):
    """`pam` has the rules for authentication, which need `libraries`. It lacks the paths in `hidden`."""

    # None of them has SFTP.
    template = re.sub("Subsystem .*", "", Sshd.template)

    def __init__(self, parent, conf="", *, shell="/bin/bash", pam=None, libraries=None, hidden=(), env=None):
        directory = unused_directory(parent, "site")
        mounts = {
            one: unused_directory(directory, "empty") if os.path.isdir(one) else os.devnull for one in hidden
        }
        if pam:
            mounts["/etc/pam.d"] = unused_directory(directory, "pam")
            write_file(mounts["/etc/pam.d"] / "sshd", _PAM.format(rules=pam))
            conf += "\nUsePAM yes"
        account = _Account(directory, shell, mounts, libraries)
        super().__init__(directory, env=env, extra_conf=f"LogLevel VERBOSE\n{conf}", account=account)

    @property
    def secret(self):
        return {"ssh-privatekey": self.private_key}

    def ssh(self, secret="key", **fields):
        place = {"host": self.host, "port": self.port, "user": self.user}
        return place | {"secretName": secret, "knownHosts": self.known_hosts} | fields

    def count(self, pattern):
        return len(re.findall(pattern, self.daemon.log.read_text(errors="replace")))

    @property
    def connections(self):
        """Those that spoke SSH, which the check that it listens does not."""
        return self.count("Connection from") - self.count("kex_exchange_identification")
