"""What each job costs the API server and the scheduler, so that neither grows unseen."""

import asyncio
from collections import Counter

import pytest

from jobferry import clock

JOBS = 20


def spending(world, operator, slurm):
    """Gives a function that tells the writes and the scheduler's calls from now on."""
    world.sleep(1)
    writes, calls = operator.writes.copy(), len(slurm.calls())
    return lambda: (operator.writes - writes, Counter(line.split()[0] for line in slurm.calls()[calls:]))


@pytest.mark.parametrize(("seconds", "writes"), [(10, 4), (300, 5)])
def test_a_long_job_costs_only_one_write_more_for_its_nodes(world, operator, run, slurm, seconds, writes):
    job = run(script="gate")
    job.shows(phase="Running")
    world.sleep(seconds)
    slurm.open_gate()
    assert job.outcome() == ("Completed", 0)
    assert (operator.writes["batchjobs"], operator.writes["batchjobs/status"]) == (1, writes)


# With room for two launches, the others are made again when their turn nears, as in a burst of thousands.
@pytest.mark.parametrize("kept_launches", [300, 2])
def test_the_writes_and_calls_of_a_burst(world, operator, namespace, slurm, monkeypatch, kept_launches):
    monkeypatch.setattr("jobferry.dispatch.tracker.KEPT_LAUNCHES", kept_launches)
    slurm.backend(namespace, pollInterval="1h")
    spent, slurm.full = spending(world, operator, slurm), True
    jobs = [slurm.job(namespace, script="gate") for _ in range(JOBS)]
    for job in jobs:
        job.shows(phase="Queued")
    slurm.full = False
    for job in jobs:
        job.shows(phase="Running")
    slurm.open_gate()
    assert {job.outcome() for job in jobs} == {("Completed", 0)}
    world.sleep(60)
    writes, calls = spent()
    assert writes == {"batchjobs": JOBS, "batchjobs/status": 4 * JOBS, "events": 3 * JOBS}
    assert calls == {"sbatch": JOBS, "squeue": 1, "sacct": 1}


@pytest.mark.parametrize("count", [1, JOBS])
def test_waiting_jobs_cost_one_call_for_each_poll_and_no_write(world, operator, run, slurm, count):
    slurm.full = True
    for job in [run(command=["true"]) for _ in range(count)]:
        job.until(lambda status: "Priority" in status["message"])
    spent = spending(world, operator, slurm)
    world.sleep(240)
    assert spent() == ({}, {"squeue": 8})


def test_a_change_of_a_namespace_concerns_only_its_own_jobs_and_only_by_its_labels(
    world, operator, namespace, monkeypatch
):
    other, reconciled = world.namespace("other"), []
    for place in (namespace, other):
        place.job({"backend": "absent", "command": ["true"]}, "waits").shows(reason="BackendNotFound")
    world.sleep(1)
    monkeypatch.setattr(operator.controller.jobs.queue, "add", lambda key, *_: reconciled.append(key))
    other.patch(annotations={"note": "new"})
    world.namespace("third")
    world.sleep(1)
    assert reconciled == []
    other.label(team="b")
    world.sleep(1)
    assert reconciled == [("other", "waits")]


def test_a_cancel_overtakes_the_routine_reconciles_of_a_restart(world, operator, namespace, monkeypatch):
    namespace.backend({"type": "simulated", "simulated": {"queueTime": "1s", "runTime": "1h"}}, "dry")
    jobs = [namespace.job({"backend": "dry", "command": ["true"]}, f"job-{n:02}") for n in range(60)]
    for job in jobs:
        job.shows(phase="Running")
    order = []

    async def slowly(_, key):
        order.append(key[1])
        await asyncio.sleep(1)

    monkeypatch.setattr("jobferry.controller.job.reconciler.JobReconciler._reconcile", slowly)
    monkeypatch.setattr("jobferry.controller.assembly._JOB_WORKERS", 1)
    operator.start()
    jobs[-1].patch({"cancel": True})
    world.wait(lambda: len(order) > 3)
    assert order[:4] == ["job-00", "job-01", "job-59", "job-02"]


def test_a_job_that_is_due_in_hours_is_seldom_polled_until_it_is_near_or_starts(world, operator, run, slurm):
    slurm.full = True
    job = run(script="gate")
    status = job.shows(phase="Queued")
    slurm.jobs[status["nativeId"]].start = int(clock.timestamp()) + 7200
    job.until(lambda status: "estimatedStartTime" in status)
    spent = spending(world, operator, slurm)
    world.sleep(1800)
    assert spent()[1]["squeue"] in (5, 6)
    world.sleep(4900)
    spent = spending(world, operator, slurm)
    world.sleep(240)
    assert spent()[1]["squeue"] == 8
    slurm.jobs[status["nativeId"]].start += 7200
    world.sleep(60)
    slurm.start(status)
    job.shows(phase="Running")
    spent = spending(world, operator, slurm)
    world.sleep(240)
    assert spent()[1]["squeue"] == 8


@pytest.mark.parametrize(("setting", "most"), [({}, 4), ({"maxConcurrentSubmissions": 1}, 1)])
def test_a_slow_site_gets_several_submissions_at_once_until_it_throttles(
    world, namespace, slurm, setting, most
):
    slurm.backend(namespace, **setting)
    slurm.full, slurm.submit_time = True, 5
    jobs = [slurm.job(namespace, script="true")]
    jobs[0].shows(phase="Queued")

    def at_once_in_a_burst(reason):
        slurm.most_at_once = 0
        jobs.extend(slurm.job(namespace, script="true") for _ in range(12))
        jobs[-1].shows(reason=reason)
        return slurm.most_at_once

    assert at_once_in_a_burst("Queued") == most
    world.sleep(60)
    slurm.inject("sbatch", "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1")
    slurm.job(namespace, script="true").shows(reason="Throttled")
    assert at_once_in_a_burst("Throttled") <= 1
    slurm.inject("sbatch", "")
    assert {job.shows(phase="Queued")["nativeId"] for job in jobs} < slurm.jobs.keys()
    assert len(slurm.jobs) == len(jobs) + 1
