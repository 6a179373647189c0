"""The user who logs in and runs jobs. The host's user database never hears of them."""

import grp
import os
import pwd
import socket
from pathlib import Path

from jobferry.sandbox import commands, debian
from jobferry.sandbox.directories import make_directory, open_to_everyone, write_file
from jobferry.sandbox.errors import SandboxError, Unavailable, last_lines
from jobferry.sandbox.ports import LOOPBACK

# Daemons that bind to the address of their host's name then stay on loopback.
HOSTNAME = "localhost"
USER = "jobferry"
# Debian hands out no ids in this range, and systemd's dynamic users begin above it.
SPARE_IDS = range(61000, 61184)
# Inside the mount namespace, the host's /etc is in this folder.
HOST_VIEW = Path("/run/machine")
# Without the host's Slurm settings, a command that has lost SLURM_CONF cannot reach a real cluster.
HIDDEN_IN_ETC = ("slurm", "slurm-llnl")


class Account:
    """The user who runs jobs. Every part with the same sandbox directory gets the same user and home.

    Under root it is a new unprivileged user, known inside a mount namespace. Otherwise it is the caller,
    whose home and shell nss_wrapper replaces.
    """

    def __init__(self, sandbox_directory: Path) -> None:
        self.home = sandbox_directory / "home"
        self._directory = make_directory(sandbox_directory / "account")
        self.etc = self._directory / "etc"
        """Holds passwd and group. Under root it takes the place of /etc."""
        as_root = os.geteuid() == 0
        if as_root and not open_to_everyone(sandbox_directory):
            raise SandboxError(f"jobs run as another user, who cannot enter {sandbox_directory}")
        self.user, self.uid, self.gid = _new_user() if as_root else _caller()
        if not self.etc.exists():
            self._write_etc()
        if not self.home.exists():
            os.chown(make_directory(self.home, 0o700), self.uid, self.gid)
        # Fetched even where it is not used yet, since it is needed when the network is gone.
        wrapper_env = self._nss_wrapper_env()
        self.env = {} if as_root and _loopback_resolves() else wrapper_env
        """For jobs, so that srun listens on loopback too."""
        self._prefix = self._namespace_prefix() if as_root else self._nss_wrapper_prefix()

    def visible_to(self, argv: commands.Argv) -> list[str | Path]:
        """Return a command line that runs argv, still as the caller, where this account exists."""
        return [*self._prefix, *argv]

    def _write_etc(self) -> None:
        """Make an /etc that has its own users and hosts, and links to the host's other files.

        Mounts over single files would not last: the kernel drops them when useradd replaces /etc/passwd.
        """
        make_directory(self.etc)
        self._write_databases()
        write_file(self.etc / "hosts", own_hosts(_read(Path("/etc/hosts"))))
        # It is often a link into the host's /run.
        write_file(self.etc / "resolv.conf", _read(Path("/etc/resolv.conf")))
        for name in {*os.listdir("/etc")} - {*os.listdir(self.etc), *HIDDEN_IN_ETC}:
            (self.etc / name).symlink_to(HOST_VIEW / "etc" / name)

    def _write_databases(self) -> None:
        """Write passwd and group, with the host's entries and this account."""
        users = {user.pw_name: ":".join(map(str, user)) for user in pwd.getpwall() if user.pw_uid != self.uid}
        # sshd drops its privileges to this user.
        users.setdefault("sshd", "sshd:*:65534:65534::/run/sshd:/usr/sbin/nologin")
        # With "x" or "!" for a password, sshd would take the account for locked.
        users[self.user] = f"{self.user}:*:{self.uid}:{self.gid}::{self.home}:/bin/bash"
        groups = [f"{group.gr_name}:x:{group.gr_gid}:{','.join(group.gr_mem)}" for group in grp.getgrall()]
        if all(group.gr_gid != self.gid for group in grp.getgrall()):
            groups.append(f"{self.user}:x:{self.gid}:")
        write_file(self.etc / "passwd", "\n".join(users.values()) + "\n")
        write_file(self.etc / "group", "\n".join(groups) + "\n")

    def _namespace_prefix(self) -> list[str]:
        """Return the command prefix that shows this account through a mount namespace. It needs root."""
        # A copy, since the caller may hide the folder that holds this package.
        enter = self._directory / "enter.sh"
        if not enter.exists():
            write_file(enter, Path(__file__).with_name("account_enter.sh").read_text())
        namespaces = ("unshare", "--mount", "--uts")
        prefix = [*namespaces, "/bin/sh", str(enter), HOSTNAME, str(self.etc), str(HOST_VIEW)]
        trial = commands.run([*prefix, "true"])
        if trial.returncode:
            raise Unavailable(f"as root it needs a mount namespace: {last_lines(trial.stderr)}")
        return prefix

    def _nss_wrapper_env(self) -> dict[str, str]:
        """Unpack nss_wrapper, and return the variables that load it and set the host's name."""
        programs = debian.Programs(self._directory / "programs")
        if not programs.root.exists():
            debian.unpack("nss-wrapper", ["libnss-wrapper"], programs.root)
        library = programs.find("usr/lib/*/libnss_wrapper.so")
        # It answers for this name and address whatever addresses the machine has.
        hosts = self._directory / "wrapper-hosts"
        if not hosts.exists():
            write_file(hosts, own_hosts(""))
        return {"LD_PRELOAD": str(library), "NSS_WRAPPER_HOSTNAME": HOSTNAME, "NSS_WRAPPER_HOSTS": str(hosts)}

    def _nss_wrapper_prefix(self) -> list[str]:
        """Return the command prefix that shows this account through nss_wrapper."""
        return [
            "env",
            *(f"{name}={value}" for name, value in self.env.items()),
            f"NSS_WRAPPER_PASSWD={self.etc / 'passwd'}",
            f"NSS_WRAPPER_GROUP={self.etc / 'group'}",
        ]


def own_hosts(hosts: str) -> str:
    """Rewrite a hosts file so that HOSTNAME has one address, the one that the servers listen on."""
    lines = [f"{LOOPBACK} {HOSTNAME}"]
    for line in hosts.splitlines():
        words = [word for word in line.partition("#")[0].split() if word.lower() != HOSTNAME]
        if len(words) > 1:
            lines.append(" ".join(words))
    return "\n".join(lines) + "\n"


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _loopback_resolves() -> bool:
    """Look 127.0.0.1 up as Slurm does. glibc refuses where the machine has addresses, but only of IPv6."""
    try:
        socket.getaddrinfo(LOOPBACK, None, flags=socket.AI_ADDRCONFIG)
    except socket.gaierror:
        return False
    return True


def _new_user() -> tuple[str, int, int]:
    """Return the name, user id and group id of a new user, with an id that the host does not use."""
    taken = {user.pw_uid for user in pwd.getpwall()} | {group.gr_gid for group in grp.getgrall()}
    number = next(number for number in SPARE_IDS if number not in taken)
    return USER, number, number


def _caller() -> tuple[str, int, int]:
    try:
        name = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        raise Unavailable(f"user id {os.geteuid()} has no name on this machine") from None
    return name, os.geteuid(), os.getegid()
