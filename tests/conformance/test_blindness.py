"""A backend that cannot read its scheduler says so, and can still end its jobs."""

import pytest

from jobferry.backends.registry import CAPABILITIES
from tests.harness.waiting import eventually

# Pods have no listing: a watch delivers them.
pytestmark = pytest.mark.not_on("pod")
SLEEPS = {"script": "echo started; exec sleep 600"}


def started(target, job):
    return job.until(lambda status: status["phase"] == "Running" and target.output(job))


@pytest.mark.essential
def test_a_row_that_cannot_be_read_is_shown_and_a_cancel_still_ends_its_job(namespace, rig, target):
    job = target.job(namespace, **SLEEPS)
    running = started(target, job)
    rig.change_rows()
    message = rig.backend.shows("UnreadableReply")["message"]
    assert rig.backend.status["version"] in message
    # ARC's rows have no name, so the message names the field.
    assert (".state" if target.type == "arc" else running["attempt"]["token"]) in message
    assert (job.status["phase"], target.is_live(running)) == ("Running", True)
    job.patch({"cancel": True})
    eventually(lambda: not target.is_live(running))
    if target.type == "arc":
        rig.mend()
    assert job.outcome()[0] == "Cancelled"
    rig.mend()
    rig.backend.shows("Ready")


def test_a_deletion_works_after_a_restart_while_the_listing_fails(namespace, operator, rig, target):
    # On a plain host, jobs wait only behind one that fills it.
    size = {"resources": {"cpu": target.settings["shell"]["cpu"]}} if target.type == "shell" else {}
    job = target.job(namespace, **SLEEPS, **size)
    statuses = [started(target, job)]
    (waiting,) = target.waiting_jobs(namespace, 1, **SLEEPS)
    statuses.append(waiting.shows(phase="Queued"))
    rig.break_listing()
    rig.backend.shows("SchedulerDown")
    operator.start()
    for one in (waiting, job):
        one.delete()
    eventually(lambda: not any(map(target.is_live, statuses)))
    # Grid Engine kills a job outright and ARC tells nothing else, so there only a listing shows the end.
    if target.type in ("sge", "arc"):
        rig.mend()
    job.gone()
    waiting.gone()


@pytest.mark.over_ssh
def test_a_job_is_not_cancelled_while_it_runs_on(namespace, rig, target):
    job = target.job(namespace, **SLEEPS)
    running = started(target, job)
    with rig.refusing_cancels() as refused:
        rig.change_rows()
        rig.backend.shows("UnreadableReply")
        job.patch({"cancel": True})
        eventually(lambda: refused() >= 3)
        assert (job.status["phase"], target.is_live(running)) == ("Running", True)
    assert job.outcome()[0] == "Cancelled"
    eventually(lambda: not target.is_live(running))


@pytest.mark.not_on("arc", "sge")
def test_an_array_ends_by_its_ids_while_its_rows_cannot_be_read(namespace, rig, target):
    job = target.job(namespace, **SLEEPS, array={"count": 2}, resources={"cpu": 0.1, "memory": "50Mi"})
    job.until(lambda status: status.get("tasks", {}).get("running") == 2)
    eventually(lambda: target.outputs(job) == ["started"] * 2)
    rig.change_rows()
    rig.backend.shows("UnreadableReply")
    job.patch({"cancel": True})
    assert job.outcome()[0] == "Cancelled"


@pytest.mark.not_on(*(name for name in CAPABILITIES if name != "slurm"))
def test_an_array_that_a_cap_holds_back_is_deleted_while_the_listing_fails(namespace, rig, target):
    rig.refuse("QOSMaxSubmitJobPerUserLimit")
    job = target.job(namespace, **SLEEPS, array={"count": 4})
    job.shows(reason="Throttled")
    rig.break_listing()
    rig.backend.shows("SchedulerDown")
    job.delete()
    job.gone()
