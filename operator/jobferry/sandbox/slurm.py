"""A Slurm cluster of two nodes, with or without accounting."""

import os
import pwd
import secrets
import subprocess
from functools import partial
from pathlib import Path

from jobferry.sandbox import cgroups, commands, debian, ports, slurm_conf
from jobferry.sandbox.account import Account
from jobferry.sandbox.daemon import Daemon
from jobferry.sandbox.directories import make_directory, write_file
from jobferry.sandbox.errors import SandboxError
from jobferry.sandbox.mariadb import MariaDB
from jobferry.sandbox.part import Part

PACKAGES = (
    "slurmctld",
    "slurmd",
    "slurmdbd",
    "slurm-client",
    "slurm-wlm-basic-plugins",
    "slurm-wlm-mysql-plugin",
    "munge",
)


class Slurm(Part):
    """Runs a Slurm cluster.

    Lines in `extra_conf` are added to slurm.conf, and replace a setting of the same name.
    """

    packages: tuple[str, ...] = PACKAGES
    account: Account
    env: dict[str, str]
    """The variables that Slurm's commands need."""
    enforces_memory: bool
    why_no_limits: SandboxError | None = None

    def __init__(self, directory: Path, *, accounting: bool = False, extra_conf: str = "") -> None:
        super().__init__(directory, "slurm")
        self.accounting = accounting
        self._extra_conf = extra_conf

    def run(self, *argv: str) -> subprocess.CompletedProcess[str]:
        """Run a Slurm command as the administrator. A failure is returned, not raised."""
        return commands.run(self.account.visible_to(argv), self.env)

    def daemon(self, name: str) -> Daemon:
        """Return munged, slurmctld, slurmd-node1, slurmd-node2 or, with accounting, slurmdbd."""
        return self.daemons[name]

    def _start(self) -> None:
        self.account = Account(self.sandbox_directory)
        self._programs = self._unpack()
        self.env = {
            **self._programs.env,
            **self.account.env,
            "SLURM_CONF": str(self.directory / "slurm.conf"),
        }
        tree = None
        try:
            tree = self._cleanup.enter_context(cgroups.private_tree())
        except SandboxError as error:
            self.why_no_limits = error
        self.enforces_memory = tree is not None
        write_file(self.directory / "cgroup.conf", slurm_conf.cgroup_conf(tree.version if tree else None))

        admin = pwd.getpwuid(os.geteuid()).pw_name
        common = slurm_conf.common_settings(self.directory, self._programs.find("usr/lib/*/slurm-wlm"), admin)
        port = self._reserve_port()
        node_ports = {name: self._reserve_port() for name in slurm_conf.NODES}
        settings = common | slurm_conf.cluster_settings(
            self.directory, port, admin, enforce_memory=self.enforces_memory
        )
        self._start_munge()
        if self.accounting:
            settings |= slurm_conf.accounting_settings(self.directory, self._start_accounting(common))
        write_file(
            self.directory / "slurm.conf", slurm_conf.slurm_conf(settings, node_ports, self._extra_conf)
        )
        self._invent_gpus()

        make_directory(self.directory / "state", 0o700)
        self._serve("slurmctld", [self._server("slurmctld"), "-D"], port)
        for node, node_port in node_ports.items():
            self._start_node(node, node_port, tree)
        for node in node_ports:
            self.daemon(f"slurmd-{node}").wait_until(partial(self._idle, node))

    def _unpack(self) -> debian.Programs:
        return debian.unpack("slurm", self.packages, self.directory / "programs")

    def _server(self, name: str) -> Path:
        """Return the path of a Slurm daemon's program, under its upstream name."""
        # Slurm's code tells the daemons apart by name. Called slurmd-wlm, as Debian ships it, slurmd
        # silently has no GPUs and enforces no limits.
        link = self._programs.root / "usr/sbin" / name
        if not link.exists():
            link.symlink_to(self._programs.program(f"{name}-wlm"))
        return link

    def _serve(self, name: str, argv: commands.Argv, port: int) -> None:
        """Start a daemon that can see the account, and wait until it listens."""
        self._start_daemon(
            name, self.account.visible_to(argv), env=self.env, ready=lambda: ports.listening(port)
        )

    def _start_munge(self) -> None:
        socket = self.directory / "munge.sock"
        argv: commands.Argv = [
            self._programs.program("munged"),
            "--foreground",
            f"--socket={socket}",
            f"--key-file={write_file(self.directory / 'munge.key', secrets.token_bytes(128), 0o600)}",
            f"--pid-file={self.directory / 'munged.pid'}",
            f"--seed-file={self.directory / 'munge.seed'}",
        ]
        self._start_daemon(
            "munged",
            argv,
            env=self.env,
            ready=lambda: commands.run(["munge", "--no-input", "--socket", socket], self.env).returncode == 0,
        )

    def _start_accounting(self, common: slurm_conf.Settings) -> int:
        """Start MariaDB and slurmdbd, and return slurmdbd's port."""
        database = self._cleanup.enter_context(MariaDB(self.directory, "slurm"))
        port = self._reserve_port()
        settings = slurm_conf.slurmdbd_settings(self.directory, port, database.port, database.password)
        write_file(self.directory / "slurmdbd.conf", slurm_conf.render(common | settings), 0o600)
        self._serve("slurmdbd", [self._programs.program("slurmdbd"), "-D"], port)
        return port

    def _invent_gpus(self) -> None:
        """Give node1 GPUs that exist only in the configuration."""
        # Slurm wants a device for each GPU, and never opens it.
        for index in range(slurm_conf.GPUS):
            (self.directory / f"gpu{index}").symlink_to(os.devnull)
        devices = self.directory / f"gpu[0-{slurm_conf.GPUS - 1}]"
        write_file(self.directory / "gres.conf", f"NodeName=node1 Name=gpu Type=a100 File={devices}\n")

    def _start_node(self, node: str, port: int, tree: cgroups.CgroupTree | None) -> None:
        make_directory(self.directory / f"spool-{node}")
        prefix = tree.prefix() if tree else []
        if tree and tree.version == 2:
            prefix += commands.after_script(slurm_conf.cgroup_v2_script())
        slurmd, stepd = self._server("slurmd"), self._server("slurmstepd")
        self._serve(f"slurmd-{node}", [*prefix, slurmd, "-D", "-N", node, "-d", stepd], port)

    def _idle(self, node: str) -> bool:
        return self.run("sinfo", "--noheader", "--format=%t", f"--nodes={node}").stdout.strip() == "idle"
