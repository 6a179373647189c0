"""Arrays, retries and cancelling are the same on every backend."""

import pytest

from tests.conformance.test_text import AWKWARD
from tests.harness.waiting import PATIENCE, eventually


@pytest.mark.essential
def test_each_task_has_its_own_result_and_retries(run, target):
    script = """
        echo "$JOBFERRY_INDEX $JOBFERRY_ATTEMPT $JOBFERRY_MEMORY_MB"
        case $JOBFERRY_INDEX.$JOBFERRY_ATTEMPT in [14].1) exit 75 ;; 3.*) exit 3 ;; 5.*) exit 75 ;; esac
    """
    retry = [{"exitCodes": [75], "limit": 1, "memoryFactor": 1.5}]
    job = run(script=script, array={"count": 6}, retry=retry, resources={"cpu": 0.1, "memory": "100Mi"})
    assert job.outcome() == ("Error", 3)
    tasks = job.status["tasks"]
    assert (tasks["succeeded"], tasks["failed"], tasks["failedIndexes"]) == (4, 2, "3,5")
    firsts, seconds = [f"{index} 1 100" for index in range(6)], [f"{index} 2 150" for index in (1, 4, 5)]
    assert target.outputs(job) == sorted(firsts + seconds)
    final = {("3", "1", "Error", "3"), ("5", "2", "Error", "75")}
    eventually(lambda: final <= {tuple(line[:4]) for line in target.failures(job)})


def test_cells_stay_text_and_parallelism_holds(run, target):
    items = [{"CELL": "".join(AWKWARD[start::3]), "UID": str(start)} for start in range(3)]
    script = """printf '%s ' "$(env | grep ^UID=)"; printf %s "$CELL" | od -An -tx1 | tr -d ' \\n'; echo"""
    job = run(script=script, array={"items": items, "parallelism": 2})

    def over(status):
        tasks = status.get("tasks", {})
        assert tasks.get("running", 0) + tasks.get("queued", 0) <= 2
        return "exitCode" in status

    assert job.until(over)["tasks"]["progress"] == "3/3"
    assert target.outputs(job) == [f"UID={row['UID']} {row['CELL'].encode().hex()}" for row in items]


def test_cancel_ends_a_job_and_an_array_for_good(run):
    spec = {"command": ["sleep", "600"], "retry": [{"reasons": ["Cancelled"], "limit": 3}]}
    jobs = [run(**spec), run(**spec, array={"count": 5, "parallelism": 2})]
    for job in jobs:
        job.shows(phase="Running")
        job.patch({"cancel": True})
    for job in jobs:
        assert job.outcome()[0] == "Cancelled"
        job.patch({"cancel": False})
        assert job.result()["reason"] == "Cancelled"
    tasks = jobs[1].status["tasks"]
    assert (tasks["failed"], tasks["running"], tasks["pending"]) == (2, 0, 3)


def test_a_warned_job_has_run_out_of_time_and_its_retry_gets_more(run, target):
    script = "trap 'echo warned; exit 0' INT; [ $JOBFERRY_ATTEMPT = 2 ] || { sleep 600 & wait; }; echo done"
    retry = [{"reasons": ["DeadlineExceeded"], "limit": 1, "timeFactor": 2}]
    job = run(script=script, timeLimit="10m", timeLimitWarning={"before": "9m57s"}, retry=retry)
    assert job.outcome(PATIENCE + 30) == ("Completed", 0)
    attempts = [(one["reason"], one["resources"]["timeLimit"]) for one in job.status["attempts"]]
    assert attempts == [("DeadlineExceeded", "10m"), ("Completed", "20m")]
    assert target.outputs(job) == ["done", "warned"]


@pytest.mark.also_on("simulated")
def test_a_job_that_waits_too_long_is_taken_back(namespace, run, target):
    (job,) = target.waiting_jobs(namespace, 1, command=["true"], queueTimeout="4s")
    assert job.outcome() == ("QueueTimeout", 255)
    assert "nativeId" not in job.status or not target.is_live(job.status)


def test_scripts_and_variables_come_from_other_objects(namespace, run, target):
    secret = "s3cr3t,$(x)'"
    job = run(
        scriptFrom={"configMapKeyRef": {"name": "files", "key": "run.sh"}},
        envFrom=[{"configMapRef": {"name": "settings"}, "prefix": "X_"}],
        env=[{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "access", "key": "token"}}}],
    )
    assert "ConfigMap files" in job.shows(reason="MissingReference")["message"]
    namespace.config_map("settings", {"MODE": "fast"})
    namespace.secret("access", {"token": secret})
    namespace.config_map("files", {"run.sh": '#!/bin/sh\r\necho "$X_MODE $TOKEN"\r\n'})
    assert job.outcome() == ("Completed", 0)
    assert target.output(job) == f"fast {secret}\n"
    assert "s3cr3t" not in namespace.kubectl("get", "bj,pods,events", "-o", "yaml")


def test_the_streams_go_to_files(namespace, target):
    target.backend(
        namespace, prologue="echo input >'in $x'; echo stale >errors", epilogue="cat 'logs/out %j' errors"
    )
    spec = {"script": "cat; echo oops >&2", "stdout": "logs/out %j", "stderr": "errors"}
    job, unreadable = (target.job(namespace, **spec, stdin=name) for name in ("in $x", "absent"))
    assert job.outcome() == ("Completed", 0)
    assert target.output(job) == "input\noops\n"
    assert unreadable.outcome()[0] == "StartError"
    assert "absent" in unreadable.status["message"]
