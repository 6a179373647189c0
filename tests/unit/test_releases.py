"""The same jobs read the same in every recorded release. `make recordings` records them."""

import json

import pytest

from jobferry.backends.registry import DRIVERS
from jobferry.backends.scheduler.driver import Complaint
from jobferry.backends.service.arc import replies as arc
from jobferry.backends.service.slurmrest import replies as rest
from jobferry.lifecycle.evidence import Stage
from jobferry.transport.shell import Reply
from tests.recorder.names import RELEASES, token
from tests.servers import releases
from tests.unit.builders import backend_spec, ending

# The stage, the reason and the signal.
LIVE = {"running": (Stage.RUNNING, None, None), "held": (Stage.WAITING, "Held", None)}
ENDED = {
    "success": (Stage.ENDED, None, None),
    "three": (Stage.ENDED, "Error", None),
    "signal": (Stage.ENDED, "Error", "SIGSEGV"),
}
SLURM_ENDED = ENDED | {
    "high": (Stage.ENDED, "Error", None),
    "memory": (Stage.ENDED, "OOMKilled", None),
    "cancelled": (Stage.ENDED, "Cancelled", "SIGTERM"),
}
SLURM_LIVE = LIVE | {"long": (Stage.WAITING, "Unschedulable", None)}
NEVER_STARTED = (Stage.ENDED, "Cancelled", None)
APIS = ["22.05-v38", *(f"24.11-v{n}" for n in (40, 41, 42)), *(f"26.05-v{n}" for n in (42, 43, 44, 45))]


def recording(name):
    return json.loads((RELEASES / f"{name}.json").read_text())


def commands(name):
    calls = recording(name).items()
    return {call: {step: Reply(*reply) for step, reply in replies.items()} for call, replies in calls}


def summary(seen):
    return seen.stage, seen.reason, seen.signal


def by_token(listing):
    return {entry.token: summary(entry.observation) for entry in listing.entries}


def tokens(cases):
    return {token(case): expected for case, expected in cases.items()}


@pytest.mark.parametrize(
    ("kind", "version"),
    [*(("slurm", one) for one in releases.SLURM), *(("htcondor", one) for one in releases.HTCONDOR)],
)
def test_the_version_the_capacity_and_the_answers_to_submissions(kind, version):
    driver, said = DRIVERS[kind](backend_spec(type=kind)), commands(f"{kind}-{version}")
    assert driver.parse_probe(said["probe"]).version.startswith(f"{version}.")
    cpus = driver.parse_capacity(said["capacity"])
    assert (cpus.total, 0 < cpus.free < cpus.total) == ({"slurm": 128, "htcondor": 16}[kind], True)
    assert driver.complaint(said["submit"].pop("refused").errors) is Complaint.REJECTED
    assert [len(driver.submitted_ids(reply.out)) for reply in said["submit"].values()] == [1] * len(
        said["submit"]
    )


@pytest.mark.parametrize("version", releases.SLURM)
def test_squeue_and_sacct(version):
    driver, said = DRIVERS["slurm"](backend_spec()), commands(f"slurm-{version}")
    tasks = {f"{token('array')}.{number}": NEVER_STARTED for number in range(3)}
    listing = driver.parse_listing(said["listing"])
    assert by_token(listing) == tokens(SLURM_ENDED | SLURM_LIVE) | tasks
    codes = {entry.token: entry.observation.exit_code for entry in listing.entries}
    assert [codes[token(case)] for case in ("success", "three", "high", "signal")] == [0, 3, 137, 139]
    # Accounting keeps no signal for a job that was cancelled.
    past = tokens(SLURM_ENDED | {"cancelled": NEVER_STARTED}) | tasks
    assert by_token(driver.parse_history(said["history"])) == past


@pytest.mark.parametrize("name", APIS)
def test_slurmrestds_jobs_accounting_and_nodes(name):
    said = recording(f"slurmrest-{name}")
    assert rest.Ping(**said["ping"]).release.startswith(name[:5])
    jobs = {job.name.removesuffix("-job"): job.observation() for job in rest.Jobs(**said["jobs"]).jobs}
    expected = tokens(SLURM_ENDED | SLURM_LIVE) | {f"{token('array')}.0": NEVER_STARTED}
    assert {name: summary(seen) for name, seen in jobs.items()} == expected
    ends = [ending(jobs[token(case)])[:2] for case in ("success", "three", "high", "signal")]
    assert ends == [("Completed", 0), ("Error", 3), ("Error", 137), ("Error", 139)]
    past = {job.name.removesuffix("-job"): job.observation() for job in rest.PastJobs(**said["history"]).jobs}
    assert {case: summary(past[token(case)])[:2] for case in SLURM_ENDED} == {
        case: one[:2] for case, one in SLURM_ENDED.items()
    }
    nodes = rest.Nodes(**said["nodes"]).nodes
    assert [(node.cpus, node.alloc_cpus, node.is_up) for node in nodes] == [(64, 1, True), (64, 0, True)]


@pytest.mark.parametrize("version", releases.HTCONDOR)
def test_condor_q_and_condor_history(version):
    driver, said = DRIVERS["htcondor"](backend_spec(type="htcondor")), commands(f"htcondor-{version}")
    late = {"late": (Stage.ENDED, "DeadlineExceeded", None)}
    assert by_token(driver.parse_listing(said["listing"])) == tokens(LIVE | late)
    assert by_token(driver.parse_history(said["history"])) == tokens(ENDED | {"cancelled": NEVER_STARTED})


@pytest.mark.parametrize("version", releases.ARC)
def test_arcs_site_and_jobs(version):
    said = recording(f"arc-{version}")
    site = arc.Site(**said["site"])
    assert site.find("ComputingEndpoint", "ImplementationVersion").startswith(f"{version}.")
    assert site.count("TotalSlots") > 0
    assert [job.code for job in arc.Jobs(**said["success"]).job] == [201]
    *known, unknown = arc.Jobs(**said["status"]).job
    assert ([job.state for job in known], unknown.code) == (["FINISHED", "FAILED", "RUNNING", "KILLED"], 404)
    ends = {
        job.activity.name: arc.ended(job.id, job.activity)
        for job in arc.Jobs(**said["info"]).job
        if job.activity and arc.STAGES[job.activity.state] is Stage.ENDED
    }
    assert {name: seen.reason for name, seen in ends.items()} == {
        "success": None,
        "three": "Error",
        "cancelled": "Cancelled",
    }
    assert ends["three"].exit_code == 3
