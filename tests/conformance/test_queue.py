"""Jobs that wait, are refused or ask for what a backend cannot do."""

import pytest

from tests.harness.waiting import eventually

TRUE = {"command": ["true"]}
ASKING_FOR = {
    "pod": {"runAsUser": 1000},
    "container": {"workingDir": "/"},
    "queue": "main",
    "account": "lab",
    "nativeArgs": ["--option"],
    "resources.gpu": 1,
    "resources.gpuModel": "a100",
    "resources.disk": "1Gi",
    "resources.nodes": 2,
    "resources.tasksPerNode": 2,
    "inputs": [{"path": "a", "url": "https://127.0.0.1/a"}],
    "outputs": [{"path": "a", "result": "a"}],
    **dict.fromkeys(("stdin", "stdout", "stderr"), "file"),
    "timeLimitWarning": {"before": "1m"},
    "inputs.upload": [{"path": ".", "upload": f"sha256:{'0' * 64}"}],
    "array.key": {"items": [{"A": "1"}], "key": "A"},
    "array.pack": {"count": 2, "pack": {}},
}


@pytest.mark.also_on("awsbatch")
def test_what_a_backend_cannot_do_is_unsupported(run, capabilities):
    assert capabilities.unsupported
    for path in capabilities.unsupported:
        asked = path.removesuffix(".result")
        field, _, part = asked.partition(".")
        spec = {field: {part: ASKING_FOR[asked]} if field == "resources" else ASKING_FOR[asked]}
        job = run(**TRUE, **spec)
        assert job.outcome() == ("Unsupported", 255)
        assert f"spec.{path}" in job.status["message"]


@pytest.mark.also_on("awsbatch")
def test_another_schedulers_directives_are_not_ignored(run, capabilities):
    (foreign, *_) = {"#SBATCH -p main", "#BSUB -q main"} - {
        f"{capabilities.directive} -{x} main" for x in "pq"
    }
    assert run(script=f"{foreign}\ntrue").outcome() == ("Unsupported", 255)


@pytest.mark.also_on("awsbatch")
@pytest.mark.essential
def test_a_refusal_comes_in_the_schedulers_words_and_delays_no_other_job(run, target):
    fields, words = target.refused
    bad, good = run(**TRUE, **fields), run(**TRUE)
    assert bad.outcome() == ("Rejected", 255)
    assert words.lower() in bad.status["message"].lower()
    assert good.outcome() == ("Completed", 0)


@pytest.mark.over_ssh
def test_a_refusal_in_a_sites_own_words_is_not_submitted_again(namespace, operator, target):
    rig = target.rig(namespace, operator, accountingDelay="1h")
    rig.refuse("Project p17 has used up its budget")
    for count, spec in enumerate([TRUE, TRUE | {"array": {"count": 3, "parallelism": 1}}], 1):
        job = target.job(namespace, **spec)
        assert job.outcome() == ("Rejected", 255)
        assert "refused the job: Project p17 has used up its budget" in job.status["message"]
        assert rig.submissions() == count


# These have no hold.
@pytest.mark.not_on("arc", "pod", "shell")
def test_a_held_job_runs_once_released(run, target):
    job = run(**TRUE, **target.held)
    target.release(job.shows(phase="Queued", reason="Held"))
    assert job.outcome() == ("Completed", 0)


def test_a_waiting_job_can_be_deleted_or_cancelled_from_outside(namespace, run, target):
    deleted, cancelled = target.waiting_jobs(namespace, 2, **TRUE)
    queued = deleted.shows(phase="Queued")
    assert target.is_live(queued)
    deleted.delete()
    deleted.gone()
    eventually(lambda: not target.is_live(queued))

    target.cancel(cancelled.shows(phase="Queued"))
    # A scheduler may keep no trace of a job that never started.
    assert cancelled.outcome()[0] in ("Cancelled", "Lost")
    assert "startTime" not in cancelled.status


def test_many_jobs_cost_as_many_calls_per_poll_as_one(namespace, rig, target, pytestconfig):
    count = 200 if target.type == "slurm" else pytestconfig.getoption("--many")

    def all_queued():
        return all(status.get("nativeId") for status in namespace.statuses())

    target.waiting_jobs(namespace, 1, **TRUE)[0].shows(phase="Queued")
    for_one = rig.calls_per_poll()
    target.waiting_jobs(namespace, count - 1, **TRUE)
    eventually(all_queued, patience=250, pause=1)
    assert rig.calls_per_poll() == for_one
    namespace.kubectl("delete", "bj", "--all", "--wait=false")
    eventually(lambda: not namespace.statuses(), patience=250, pause=1)
