"""The user who runs jobs has an /etc of their own."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry import sandbox
from jobferry.sandbox import commands
from jobferry.sandbox.account import Account, own_hosts

WORDS = st.sampled_from(["localhost", "LOCALHOST", "::1", "127.0.1.1", "laptop", "#", " ", "\t", "\n"])


def test_other_names_keep_their_addresses():
    hosts = "127.0.0.1\tlocalhost\n::1 localhost ip6-loopback # IPv6\n\n# 10.0.0.2 old\n10.0.0.1 store\n"
    assert own_hosts(hosts) == "127.0.0.1 localhost\n::1 ip6-loopback\n10.0.0.1 store\n"


@given(st.lists(WORDS).map(" ".join))
def test_localhost_has_one_address(hosts):
    lines = own_hosts(hosts).lower().splitlines()
    assert [line for line in lines if "localhost" in line] == ["127.0.0.1 localhost"]


@pytest.mark.servers
def test_the_rest_of_etc_is_the_machines_except_for_slurm(monkeypatch):
    listdir = os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listdir(path) + ["slurm"] * (path == "/etc"))
    with sandbox.workspace() as directory:
        account = Account(directory)
        script = "id -un jobferry; cat /etc/os-release; [ ! -L /etc/slurm ]"
        seen = commands.output(account.visible_to(["sh", "-ec", script]))
    assert seen == "jobferry\n" + Path("/etc/os-release").read_text()
