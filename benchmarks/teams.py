"""Thirty namespaces with an account each on one ClusterBatchBackend: connections, calls and memory."""

import time
from collections import Counter

import psutil

from benchmarks.rig import client_calls
from jobferry.sandbox.account import Account
from tests.harness.servers import Servers
from tests.harness.waiting import eventually
from tests.servers.slurm import SlurmRelease
from tests.servers.teams import TeamsLoginNode, add_teams, enrol

TEAMS, JOBS_EACH, WINDOW = 30, 2, 120


def observed(name, slurm, node, operator):
    """The figures of one window. Polls are counted each second, to show how they are spread."""

    def polls():
        return operator.metric(
            'jobferry_scheduler_calls_total{backend="hpc",backend_namespace="",call="list"'
        )

    calls, logins, seconds = client_calls(slurm), node.count("Accepted publickey"), Counter()
    began, last = time.monotonic(), polls()
    while (elapsed := time.monotonic() - began) < WINDOW:
        seconds[int(elapsed)] += (now := polls()) - last
        last = now
        time.sleep(0.25)
    sockets = psutil.Process(operator.process.pid).net_connections()
    yield f"{name}: connections", sum(bool(one.raddr) and one.raddr.port == node.port for one in sockets)
    yield f"{name}: new logins", node.count("Accepted publickey") - logins
    yield f"{name}: calls to slurmctld a minute", (client_calls(slurm) - calls).total() * 60 / WINDOW
    yield f"{name}: the most polls in one second", max(seconds.values())
    yield f"{name}: the operator's memory, MiB", memory(operator)


def memory(operator):
    return psutil.Process(operator.process.pid).memory_info().rss / 2**20


def measure():
    with Servers() as servers:
        teams = add_teams(Account(servers.directory), TEAMS)
        conf = "AccountingStorageEnforce=limits\nMessageTimeout=60"
        slurm = servers.enter_context(SlurmRelease(servers.directory, accounting=True, extra_conf=conf))
        node, cluster, operator = (
            servers.enter_context(TeamsLoginNode(slurm)),
            servers.cluster(),
            servers.operator(),
        )
        enrol(slurm, [team.user for team in teams])
        spec = {"type": "slurm", "ssh": node.ssh, "namespaceSelector": {}}
        spaces = [cluster.namespace() for _ in teams]
        body = {"apiVersion": "jobferry.dev/v1", "kind": "ClusterBatchBackend", "metadata": {"name": "hpc"}}
        spaces[0].create("clusterbatchbackends", body | {"spec": spec})
        yield "30 teams, before any job: the operator's memory, MiB", memory(operator)
        jobs = []
        for team, space in zip(teams, spaces, strict=True):
            space.secret("hpc-login", team.secret)
            jobs += [space.job({"backend": "hpc", "command": ["sleep", "3600"]}) for _ in range(JOBS_EACH)]
        for job in jobs:
            job.shows(phase="Running")
        operator.start()
        time.sleep(60)
        yield from observed("30 teams, busy", slurm, node, operator)
        for job in jobs:
            job.patch({"cancel": True})
        assert {job.outcome()[0] for job in jobs} == {"Cancelled"}
        eventually(lambda: not operator.metric("jobferry_account_connected"), patience=300)
        yield from observed("30 teams, idle", slurm, node, operator)
