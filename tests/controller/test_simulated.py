"""The backend that runs nothing."""

import pytest

QUICK = {"queueTime": "100ms", "runTime": "100ms"}
FALSE = {"backend": "dry", "command": ["false"]}


def backend(namespace, **settings):
    created = namespace.backend({"type": "simulated", "simulated": settings}, "dry")
    created.shows("Ready")
    return created


def test_any_job_passes_through_the_phases_and_says_that_it_is_simulated(namespace):
    backend(namespace, queueTime="3s", runTime="3s")
    spec = {"script": "#BSUB -q long\nexit 1", "nativeArgs": ["--odd"], "privileged": True, "queue": "gpu"}
    job = namespace.job({"backend": "dry", **spec})
    for status in (job.shows(phase="Queued"), job.shows(phase="Running"), job.shows(phase="Succeeded")):
        assert status["simulated"]
        assert status["message"].startswith("Simulated, so nothing runs: Job simulated-")
    assert (status["exitCode"], status["usage"]["wallTime"], status["privileged"]["granted"]) == (
        0,
        "3s",
        False,
    )


def test_outcomes_go_by_name_and_by_share(namespace):
    outcomes = [
        {"names": "big-*", "reason": "OOMKilled"},
        {"names": "bad", "reason": "Error", "exitCode": 3},
        {"names": "many", "percent": 50, "reason": "Preempted"},
    ]
    backend(namespace, queueTime="100ms", runTime="2s", outcomes=outcomes)
    jobs = {
        ("OOMKilled", 137): namespace.job(FALSE, "big-1"),
        ("Error", 3): namespace.job(FALSE, "bad"),
        ("Completed", 0): namespace.job(FALSE, "good"),
        ("DeadlineExceeded", 143): namespace.job({**FALSE, "timeLimit": "1s"}),
        ("Preempted", 143): namespace.job({**FALSE, "array": {"count": 200}}, "many"),
    }
    assert [job.outcome() for job in jobs.values()] == list(jobs)
    assert 50 < jobs["Preempted", 143].status["tasks"]["failed"] < 150


def test_a_job_keeps_its_course_through_a_restart_and_can_be_cancelled(namespace, operator):
    backend(namespace, runTime="1m")
    job = namespace.job(FALSE)
    running = job.shows(phase="Running")
    operator.start()
    cancelled = namespace.job(FALSE)
    cancelled.shows(phase="Running")
    cancelled.patch({"cancel": True})
    assert cancelled.outcome() == ("Cancelled", 143)
    assert job.outcome() == ("Completed", 0)
    assert job.status["nativeId"] == running["nativeId"]


@pytest.mark.parametrize("phase", ["Running", "Succeeded"])
def test_a_made_up_success_does_not_stand_once_the_job_names_a_real_backend(namespace, slurm, phase):
    backend(namespace, queueTime="100ms", runTime="5s")
    slurm.backend(namespace)
    jobs = [namespace.job({**FALSE, **more}) for more in ({}, {"array": {"count": 2}})]
    for job in jobs:
        job.shows(phase=phase)
        job.patch({"backend": "site"})
    for job in jobs:
        assert job.outcome() == ("Error", 1)
        assert (job.status["run"], job.status.get("simulated")) == (2, None)
    assert jobs[1].status["tasks"]["failed"] == 2


def test_what_was_simulated_runs_anew_when_its_pool_turns_real(namespace, slurm):
    backend(namespace, **QUICK, outcomes=[{"percent": 50, "names": "many", "reason": "Error"}])
    slurm.backend(namespace)
    pool = namespace.backend({"type": "pool", "pool": {"members": ["dry"]}}, "pool")
    spec = {
        "backend": "pool",
        "array": {"count": 40},
        "retry": [{"limit": 1, "backoff": "1h"}],
    }
    job = namespace.job({**FALSE, **spec}, "many")
    assert job.shows(reason="RetryBackoff")["tasks"]["succeeded"]
    job.patch({"suspend": True})
    pool.patch({"pool": {"members": ["site"]}})
    status = job.shows(run=2)
    assert not {"simulated", "tasks"} & status.keys()


def test_a_backend_that_turns_simulated_makes_up_no_result_for_its_real_jobs(namespace, slurm):
    site = slurm.backend(namespace)
    job = slurm.job(namespace, script="gate; exit 3")
    job.shows(phase="Running")
    site.patch({"type": "simulated", "ssh": None})
    assert "another type" in job.shows(reason="BackendNotFound")["message"]
    slurm.open_gate()
    site.patch(slurm.spec)
    assert job.outcome() == ("Error", 3)
