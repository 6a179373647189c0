"""A scheduler that is down, forgetful or unclear never makes a job's status false."""

import pytest

from tests.harness.waiting import eventually

# A second apart, they outlast the tests' accountingDelay, after which an absence would count.
POLLS = 7
# These do not tell from which folder a job was submitted, so they cannot tell a stranger from a renamed job.
WITHOUT_ORIGINS = ("lsf", "sge", "pbs", "torque", "htcondor", "shell")


def test_an_outage_changes_no_job(namespace, operator, rig, target):
    running = target.job(namespace, command=["sleep", "600"])
    wait, go_on = target.gate()
    ending = target.job(namespace, script=f"{wait}; exit 3")
    before = running.shows(phase="Running")
    ending.until(lambda status: "startTime" in status)
    with rig.outage():
        new = target.job(namespace, command=["true"])
        go_on()
        operator.await_polls(namespace, POLLS)
        running.is_still(before)
        assert "exitCode" not in new.status
    assert ending.outcome() == ("Error", 3)
    assert new.outcome() == ("Completed", 0)
    assert running.status["phase"] == "Running"


@pytest.mark.not_on(*WITHOUT_ORIGINS)
def test_a_job_that_vanishes_is_lost_and_does_not_run_again(namespace, rig, target):
    wait, go_on = target.gate()
    job = target.job(namespace, script="sleep 600" if target.type == "pod" else wait)
    rig.forget(job.shows(phase="Running"))
    assert job.outcome() == ("Lost", 255)
    # A pod that has vanished leaves nothing to count.
    assert rig.submissions() == (0 if target.type == "pod" else 1)
    go_on()


@pytest.mark.over_ssh
@pytest.mark.not_on("slurm")
def test_a_running_job_that_is_renamed_is_still_followed(namespace, operator, rig, target):
    wait, go_on = target.gate()
    job = target.job(namespace, script=f"{wait}; exit 3")
    rig.forget(job.shows(phase="Running"))
    operator.await_polls(namespace, POLLS)
    assert job.status["phase"] == "Running"
    go_on()
    assert (job.outcome(), rig.submissions()) == (("Error", 3), 1)


def test_a_submission_whose_answer_is_lost_runs_once(namespace, rig, target):
    job = rig.with_lost_answer(lambda: target.job(namespace, script="echo ran; exit 3"))
    assert job.outcome() == ("Error", 3)
    assert (target.output(job), rig.submissions()) == ("ran\n", 1)


@pytest.mark.over_ssh
def test_the_record_stands_in_for_a_scheduler_that_has_forgotten(namespace, operator, rig, target):
    wait, go_on = target.gate()
    job = target.job(namespace, script=f"{wait}; exit 3")
    running = job.shows(phase="Running")
    operator.kill()
    rig.forget(running)
    go_on()
    eventually(lambda: not target.is_live(running))
    operator.start()
    assert job.outcome() == ("Error", 3)


@pytest.mark.over_ssh
def test_output_that_makes_no_sense_is_a_failed_poll(namespace, operator, rig, target):
    job = target.job(namespace, command=["sleep", "600"])
    before = job.shows(phase="Running")
    rig.garble_answers()
    operator.await_polls(namespace, POLLS)
    job.is_still(before)
    rig.mend()
    rig.backend.shows("Ready")


@pytest.mark.over_ssh
def test_a_wrappers_lines_around_the_answers_do_no_harm(namespace, operator, rig, target):
    rig.pad_answers()
    wait, go_on = target.gate()
    job = target.job(namespace, script=f"{wait}; exit 3")
    job.shows(phase="Running")
    operator.await_polls(namespace, 1)
    go_on()
    assert job.outcome() == ("Error", 3)
    assert rig.submissions() == 1
    reasons = [event.reason for event in rig.backend.events()]
    assert [reason for reason in reasons if reason != "Connecting"] == ["Ready"]
