"""Resources and recordings for tests that need no server."""

import re
from datetime import UTC, datetime
from pathlib import Path

from jobferry.api.attempt import Attempt, Placement
from jobferry.api.backend import BackendSpec
from jobferry.api.job import BatchJob
from jobferry.api.token import Token
from jobferry.lifecycle.decision import BackendView
from jobferry.lifecycle.evidence import Evidence
from jobferry.lifecycle.outcome import conclude
from jobferry.transport.shell import Reply

RECORDINGS = Path(__file__).parent.parent / "recordings"
TOKEN = Token("jfabcdefghijkl")
NOW = datetime(2027, 1, 1, tzinfo=UTC)
DELAY = 120
PLACE = Placement(kind="BatchBackend", name="hpc", site="slurm://alice@login:22", folder="/r/jobs/lab/align")
VIEW = BackendView(placement=PLACE, noun="Slurm job", accounting_delay=DELAY, time_limit=600, memory="8Gi")


def job(**spec):
    metadata = {"name": "align", "namespace": "lab", "uid": "0123456789"}
    what = {} if "script" in spec else {"command": ["true"]}
    return BatchJob.model_validate({"metadata": metadata, "spec": what | spec})


def edit(before, **fields):
    metadata = before.metadata.but(generation=before.metadata.generation + 1)
    return before.but(spec=before.spec.but(**fields), metadata=metadata)


def delete(before):
    return before.but(metadata=before.metadata.but(deletion_timestamp=NOW))


def backend_spec(**spec):
    return BackendSpec.model_validate({"type": "slurm", **spec})


def listed(seen, *times, **known):
    """The evidence after good listings that all show the same."""
    evidence = Evidence(**known)
    for time in times or [0]:
        evidence = evidence.listed(seen, time)
    return evidence


def ending(seen):
    """The reason, code and signal that an observation leads to once nothing more can appear."""
    attempt = Attempt(number=1, token=TOKEN, placement=PLACE)
    outcome = conclude(attempt, listed(seen, 0, DELAY), subject="It", delay=DELAY)
    return outcome and (outcome.reason, outcome.exit_code, outcome.signal)


def replies(recording, program):
    """What each run of a program answered in a recording of Slurm."""
    text = (RECORDINGS / "slurm" / f"{recording}.txt").read_text()
    runs = re.findall(
        rf"^\w+\$ {program} .*\n\[exit (\d+).*\n"
        r"(?:--- stdout\n((?:[^-\n].*\n)*))?(?:--- stderr\n((?:.+\n)*))?",
        text,
        re.MULTILINE,
    )
    return [Reply(int(status), out, errors) for status, out, errors in runs]
