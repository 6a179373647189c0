"""Starts the sandbox's Slurm and sshd, runs jobs through a login, and prints what it saw as JSON.

The tests run this file on other machines, which have neither pytest nor the rest of the tests.
"""

import argparse
import asyncio
import json
import subprocess

import asyncssh
import psutil

from jobferry import sandbox
from jobferry.sandbox.slurm import Slurm
from jobferry.sandbox.sshd import Sshd

# Prints the output of a job, and then its state.
RUN_JOB = """
job=$(sbatch --parsable --output=out {options})
while squeue --noheader --jobs "$job" | grep -q .; do sleep 0.3; done
cat out
squeue --noheader --states=all --format=%T --jobs "$job"
"""


async def over_ssh(sshd, script):
    async with asyncssh.connect(
        sshd.host,
        sshd.port,
        username=sshd.user,
        client_keys=[sshd.private_key.encode()],
        known_hosts=sshd.known_hosts.encode(),
        config=None,
        agent_path=None,
    ) as connection:
        return (await connection.run(f"set -e\n{script}", stderr=asyncssh.STDOUT)).stdout.splitlines()


def listening_addresses():
    own = {process.pid for process in psutil.Process().children(recursive=True)}
    sockets = psutil.net_connections("tcp")
    return sorted({one.laddr.ip for one in sockets if one.pid in own and one.status == psutil.CONN_LISTEN})


def observe(slurm, sshd):
    def run(script):
        return asyncio.run(over_ssh(sshd, script))

    seen = {
        "version": run("sbatch --version")[0],
        "job": run(RUN_JOB.format(options="--wrap 'srun id -un'")),
        "listening": listening_addresses(),
    }
    if slurm.enforces_memory:
        hungry = "--mem=30M --wrap 'dd if=/dev/zero of=/dev/null bs=200M count=1'"
        seen["hungry job"] = run(RUN_JOB.format(options=hungry))[-1]
    if slurm.accounting:
        seen["sacct"] = run("until sacct -nXP -j 1 -o state | grep COMPLETED; do sleep 0.3; done")
    return seen


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--accounting", action="store_true")
    parser.add_argument("--meanwhile", default="", help="a shell command to run once the servers are up")
    options = parser.parse_args()
    with (
        sandbox.workspace() as directory,
        Slurm(directory, accounting=options.accounting) as slurm,
        Sshd(directory, env=slurm.env) as sshd,
    ):
        subprocess.run(options.meanwhile, shell=True, check=True)
        print(json.dumps(observe(slurm, sshd)))


if __name__ == "__main__":
    main()
