"""A site that many teams share: Unix accounts of their own, and two Slurm clusters on one slurmdbd."""

import os
import re
from dataclasses import dataclass

from jobferry.sandbox import slurm_conf
from jobferry.sandbox.account import SPARE_IDS
from jobferry.sandbox.directories import make_directory, write_file
from jobferry.sandbox.sshd import Sshd
from tests.harness.login import Login
from tests.harness.waiting import eventually
from tests.servers.sites import new_key
from tests.servers.slurm import SlurmRelease


@dataclass(frozen=True)
class Team:
    user: str
    private_key: str

    @property
    def secret(self):
        return {"username": self.user, "ssh-privatekey": self.private_key}


def add_teams(account, count):
    """Add users to those that the sandbox's daemons see. Slurm must start afterwards to know them."""
    teams, passwd = [], account.etc / "passwd"
    for _ in range(count):
        number = passwd.read_text().count("\nteam") + 1
        user, uid, key = f"team{number:02}", SPARE_IDS[-number], new_key()
        home = make_directory(account.home.with_name(user), 0o700)
        write_file(home / ".profile", '. "$SANDBOX_ENV"\n')
        write_file(home / "authorized_keys", key.export_public_key())
        os.chown(home, uid, uid)
        with passwd.open("a") as users, (account.etc / "group").open("a") as groups:
            users.write(f"{user}:*:{uid}:{uid}::{home}:/bin/bash\n")
            groups.write(f"{user}:x:{uid}:\n")
        teams.append(Team(user, key.export_private_key().decode()))
    return teams


class TeamsLoginNode(Sshd):
    def __init__(self, slurm):
        conf = "AllowUsers team*\nAuthorizedKeysFile authorized_keys\nLogLevel VERBOSE"
        super().__init__(slurm.sandbox_directory, env=slurm.env, extra_conf=conf)

    @property
    def ssh(self):
        place = {"host": self.host, "port": self.port, "knownHosts": self.known_hosts}
        return place | {"credentials": "PerNamespace", "secretName": "hpc-login"}

    def login(self, team):
        return Login(self.ssh | {"user": team.user}, team.private_key)

    def count(self, pattern):
        return len(re.findall(pattern, self.daemon.log.read_text(errors="replace")))


def enrol(slurm, users, account="lab"):
    for words in (("account", account), ("user", ",".join(users), f"account={account}")):
        done = slurm.run("sacctmgr", "-i", "add", *words)
        assert done.returncode == 0, done.stdout + done.stderr
    eventually(lambda: f"UserName={users[-1]}(" in slurm.run("scontrol", "show", "assoc_mgr").stdout)


class SecondCluster(SlurmRelease):
    """It uses the MUNGE and the slurmdbd of the first, and has a partition that the first lacks."""

    NAME = "second"

    def __init__(self, first):
        munge, settings = first.directory / "munge.sock", (first.directory / "slurm.conf").read_text()
        port = re.search(r"AccountingStoragePort=(\d+)", settings)[1]
        shared = {"ClusterName": self.NAME, "AuthInfo": f"socket={munge}", "MinJobAge": 2}
        conf = slurm_conf.render(shared | slurm_conf.accounting_settings(first.directory, port))
        super().__init__(
            first.sandbox_directory, first.version, extra_conf=f"{conf}PartitionName=only-here Nodes=node2"
        )

    def _start_munge(self):
        pass
