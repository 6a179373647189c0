"""Which backend a job gets, and how jobs share one."""

import pytest

from jobferry.backends.scheduler.backend import BatchSystem
from jobferry.dispatch.worker import BackendWorker
from jobferry.errors import BackendError, NotReadyReason

TRUE = {"command": ["true"]}


def test_a_plain_job_succeeds(namespace, slurm):
    """docs/internals/tour.md follows this job."""
    slurm.backend(namespace, "hpc")
    job = namespace.job({"backend": "hpc", "command": ["echo", "hello"]})
    assert (job.outcome(), slurm.outputs(job)) == (("Completed", 0), ["hello"])


def test_a_job_waits_for_its_backend(namespace, slurm):
    job = slurm.job(namespace, **TRUE)
    assert "no backend named site" in job.shows(phase="Pending", reason="BackendNotFound")["message"]
    slurm.backend(namespace)
    assert job.outcome() == ("Completed", 0)


def test_a_cluster_backend_serves_only_the_namespaces_that_it_selects(world, namespace, slurm):
    backend = namespace.cluster_backend(slurm.spec | {"namespaceSelector": {"matchLabels": {"team": "a"}}})
    backend.shows("Ready")
    job = namespace.job({"backend": backend.name, **TRUE})
    assert "namespaceSelector" in job.shows(reason="BackendNotFound")["message"]
    namespace.label(team="a")
    assert job.outcome() == ("Completed", 0)


def test_the_default_backend_lends_its_defaults(namespace, slurm):
    defaults = {"queue": "short", "env": [{"name": "A", "value": "site"}, {"name": "B", "value": "site"}]}
    backend = slurm.backend(namespace, defaults=defaults)
    job = namespace.job({"script": "echo $A $B", "env": [{"name": "B", "value": "job"}]})
    job.shows(reason="BackendNotFound")
    backend.patch(annotations={"jobferry.dev/default": "true"})
    assert job.outcome() == ("Completed", 0)
    assert (slurm.outputs(job), "--partition=short" in slurm.calls("sbatch")[-1]) == (["site job"], True)


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("cpu", {"resources": {"cpu": 2}}),
        ("memory", {"resources": {"memory": "257Mi"}}),
        ("timeLimit", {"timeLimit": "61m"}),
    ],
)
def test_a_job_past_the_backends_limits_is_rejected(namespace, slurm, name, spec):
    slurm.backend(namespace, limits={"cpu": 1, "memory": "256Mi", "timeLimit": "1h"})
    job = slurm.job(namespace, **TRUE, **spec)
    assert job.outcome() == ("Rejected", 255)
    assert f"limits.{name}" in job.status["message"]
    within = slurm.job(namespace, **TRUE, resources={"cpu": 0.5, "memory": "256Mi"}, timeLimit="1h")
    assert (within.outcome(), slurm.submissions()) == (("Completed", 0), 1)


def test_a_long_outage_changes_no_job_and_delays_no_other_backend(world, namespace, backend, run, slurm):
    world.slurm("other").backend(namespace, "other")
    running = run(script="gate; exit 3")
    before, slurm.reachable = running.shows(phase="Running"), False
    backend.shows("Unreachable")
    waiting = run(**TRUE)
    assert "Unreachable" in waiting.shows(reason="BackendNotReady")["message"]
    slurm.open_gate()
    assert run(backend="other", **TRUE).outcome() == ("Completed", 0)
    world.sleep(600)
    assert running.status == before
    slurm.reachable = True
    assert (running.outcome(), waiting.outcome()) == (("Error", 3), ("Completed", 0))


def test_max_jobs_serves_in_order_and_through_a_restart(world, namespace, operator, slurm):
    slurm.backend(namespace, maxJobs=2)
    slurm.job(namespace, "z", script="gate", array={"count": 2}).shows(phase="Running")
    waiting = []
    for name in "cba":
        waiting.append(slurm.job(namespace, name, script=f"echo {name} >>~/ledger", array={"count": 2}))
        assert "maxJobs: 2" in waiting[-1].shows(reason="Throttled")["message"]
        # Kubernetes notes in whole seconds when an object was made.
        world.sleep(1)
    operator.start()
    world.sleep(120)
    assert slurm.submissions() == 1
    slurm.open_gate()
    assert [job.outcome() for job in waiting] == [("Completed", 0)] * 3
    assert slurm.ledger() == list("ccbbaa")


def test_a_flood_on_a_shared_backend_lets_another_namespace_in(world, namespace, slurm):
    backend = namespace.cluster_backend(slurm.spec | {"namespaceSelector": {}, "maxJobs": 1})
    held = {"backend": backend.name, **TRUE, "nativeArgs": ["--hold"]}
    first = namespace.job(held).shows(reason="Held")
    flood, late = [namespace.job(held) for _ in range(5)], world.namespace("other").job(held)
    for job in (*flood, late):
        job.shows(reason="Throttled")
    slurm.release(first)
    late.shows(reason="Held")
    assert {job.status["reason"] for job in flood} == {"Throttled"}


def test_a_failed_query_of_the_capacity_holds_up_no_job(namespace, slurm, monkeypatch):
    async def fail(_):
        raise BackendError(NotReadyReason.SCHEDULER_DOWN, "sinfo hangs")

    monkeypatch.setattr(BatchSystem, "capacity", fail)
    backend = slurm.backend(namespace)
    assert slurm.job(namespace, **TRUE).outcome() == ("Completed", 0)
    assert "capacity" not in backend.shows("Ready")


def test_a_loop_that_an_error_escapes_is_logged_and_started_again(namespace, slurm, monkeypatch, caplog):
    real, errors = BackendWorker._next_poll, [ZeroDivisionError()]

    def next_poll(worker):
        if errors and worker.live_attempts:
            raise errors.pop()
        return real(worker)

    monkeypatch.setattr(BackendWorker, "_next_poll", next_poll)
    slurm.backend(namespace)
    assert slurm.job(namespace, **TRUE).outcome() == ("Completed", 0)
    assert "ZeroDivisionError" in caplog.text
    caplog.clear()
