"""The same command ends with the same reason and exit code on every backend."""

import pytest

from tests.harness.waiting import PATIENCE

# Each process stays under the limit, since some schedulers only make a larger allocation fail.
# A busy Grid Engine can overlook a job's first processes, so more follow.
HOG = """
cd "$JOBFERRY_SCRATCH"
fill() {
    for _ in 1 2 3 4 5 6 7 8; do
        { dd if=/dev/zero bs=40M count=1 || touch killed; } | sleep 600 &
    done
}
waited=0
until [ -e killed ]; do
    case $waited in 0|15) fill;; esac
    sleep 1
    waited=$((waited + 1))
done
"""
EXITS_0_WHEN_TOLD = "trap 'exit 0' INT TERM USR2\necho armed\nwhile :; do sleep 600 & wait; done"


def fails_as(job, reason, patience=PATIENCE):
    """The code depends on the signal that the scheduler chose."""
    shown, code = job.outcome(patience)
    assert (shown, job.status["phase"]) == (reason, "Failed")
    assert code > 128


@pytest.mark.essential
def test_exit_codes_arrive_exactly(run):
    jobs = {code: run(command=["sh", "-c", f"exit {code}"]) for code in (0, 3, 99, 100, 137, 200, 255)}
    for code, job in jobs.items():
        assert job.outcome() == ("Error" if code else "Completed", code)
        assert job.status["phase"] == ("Failed" if code else "Succeeded")
        assert "signal" not in job.status


def test_a_signal_gives_128_plus_its_number(run, system):
    job = run(command=["sh", "-c", "ulimit -c 0; kill -SEGV $$"])
    assert job.outcome() == ("Error", 139)
    # Kubernetes reports only a container's exit code.
    assert job.status.get("signal") == (None if system.type == "pod" else "SIGSEGV")


# The test server forks its jobs, with no limit on memory.
@pytest.mark.not_on("arc")
def test_out_of_memory_fails_the_job_even_if_it_exits_0(run):
    job = run(script=HOG, resources={"memory": "160Mi"})
    fails_as(job, "OOMKilled")
    assert "160Mi" in job.status["message"]


def test_the_time_limit_fails_the_job_even_if_it_exits_0(run):
    for job in (run(command=["sleep", "600"], timeLimit="5s"), run(script=EXITS_0_WHEN_TOLD, timeLimit="5s")):
        fails_as(job, "DeadlineExceeded", patience=PATIENCE + 100)


def test_a_cancel_from_outside_is_never_a_success(run, target):
    jobs = [run(script=script) for script in (EXITS_0_WHEN_TOLD, "echo armed; exec sleep 600")]
    for job in jobs:
        target.cancel(job.until(lambda status, job=job: status["phase"] == "Running" and target.output(job)))
    for job in jobs:
        fails_as(job, "Cancelled")


def test_a_missing_program_is_a_start_error(run):
    job = run(command=["no-such-program"])
    assert job.outcome()[0] == "StartError"
    assert "no-such-program" in job.status["message"]


@pytest.mark.essential
def test_deleting_a_running_job_cancels_it(run, target):
    job = run(command=["sleep", "600"])
    running = job.shows(phase="Running")
    assert target.is_live(running)
    job.delete()
    job.gone()
    assert not target.is_live(running)


@pytest.mark.also_on("simulated")
def test_a_finished_job_tells_the_whole_story(run):
    job = run(command=["sleep", "2"])
    status = job.result()
    assert status["submitTime"] <= status["startTime"] < status["finishTime"]
    assert status["usage"]["wallTime"].endswith("s")
    assert status["privileged"] == {"requested": False, "granted": False, "message": ""}
    assert (status["backend"], status["run"]) == ("site", 1)
    assert [attempt["nativeId"] for attempt in status["attempts"]] == [status["nativeId"]]
    job.namespace.kubectl("wait", "--for=condition=Complete", "--timeout=0", f"bj/{job.name}")
