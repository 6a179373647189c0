"""Finds out which scheduler a site has, with its queues and the user's accounts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from jobferry.api.backend import BackendSpec, QueueLimits
from jobferry.backends.registry import DRIVERS
from jobferry.client.errors import JobferryError
from jobferry.transport.shell import Shell

# Slurm comes first, since it brings wrappers that pass for qsub and bsub.
_SIGNS = {
    "slurm": "command -v sbatch",
    "lsf": "command -v bsub",
    "sge": "command -v qconf",
    "pbs": "qstat --version 2>&1 | grep pbs_version",
    "torque": "command -v pbsnodes",
    "htcondor": "command -v condor_submit",
}


@dataclass(frozen=True)
class Survey:
    """What a site has shown to the user's own login."""

    type: str
    version: str | None
    queues: Sequence[QueueLimits]
    accounts: Sequence[str]


async def survey(shell: Shell, given_type: str | None, cluster: str | None) -> Survey:
    """Look at a site. It writes nothing there, and raises `BackendError` or `JobferryError`."""
    kind = given_type or await _scheduler(shell)
    if cluster and kind != "slurm":
        raise JobferryError(f"--cluster is for Slurm, and the site has {kind}", 2)
    if kind == "shell":
        await shell.run({"login": "true"}, login=True)
        return Survey(kind, None, [], [])
    driver = DRIVERS[kind](BackendSpec.model_validate({"type": kind, "slurm": {"cluster": cluster}}))
    probe, queues, accounts = [
        await shell.run(steps, login=True, prelude=driver.prelude)
        for steps in (driver.probe_steps(), driver.queue_steps(), driver.account_steps())
    ]
    if cluster:
        driver.parse_listing(await shell.run(driver.listing_steps(), login=True, prelude=driver.prelude))
    lines = (
        line.strip() for reply in accounts.values() if not reply.status for line in reply.out.splitlines()
    )
    return Survey(
        kind,
        driver.parse_probe(probe).version,
        driver.parse_queues(queues) if queues else [],
        sorted({line for line in lines if re.fullmatch(r"[\w.@+-]{1,100}", line)}),
    )


async def _scheduler(shell: Shell) -> str:
    replies = await shell.run(_SIGNS, login=True)
    if found := next((kind for kind, reply in replies.items() if not reply.status), None):
        return found
    # Taking it for a plain host would run people's jobs on a login node.
    raise JobferryError(
        "The login shell finds no scheduler. Give what loads it, such as --setup 'module load slurm', or"
        " --type shell to run jobs on that host itself"
    )
