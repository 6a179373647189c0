"""The command runs once, wherever the operator dies."""

import pytest

RAN = {"script": "echo $JOBFERRY_NAME >>~/ledger; exit 3"}
END_SESSION = "kill -9 0"


def moments(*steps):
    return [f"{when}-{step}" for step in steps for when in ("before", "after")]


def each_and_all(crashes):
    return pytest.mark.parametrize("crashes", [*([one] for one in crashes), crashes], ids="+".join)


def survive(world, operator, crashes, create):
    """One job meets a crash at each moment in turn."""
    job = None
    for moment in crashes:
        operator.start(dying=moment)
        job = job or create()
        world.wait(lambda: not operator.running, what=lambda moment=moment: f"{moment} never came")
    operator.start()
    return job


@each_and_all(moments("finalizer", "attempt", "id", "result"))
def test_a_batch_job_outlives_a_crash_around_each_write(world, operator, run, slurm, crashes):
    slurm.full = len(crashes) > 1
    early = [moment for moment in crashes if "result" not in moment or not slurm.full]
    job = survive(world, operator, early, lambda: run("victim", **RAN))
    slurm.full = False
    survive(world, operator, crashes[len(early) :], lambda: job)
    assert job.outcome() == ("Error", 3)
    assert (slurm.ledger(), slurm.submissions()) == (["victim"], 1)


@each_and_all(moments("finalizer", "attempt", "pod", "id", "gate", "result"))
def test_a_pod_outlives_a_crash_around_each_write(world, operator, namespace, crashes):
    job = survive(world, operator, crashes, lambda: namespace.job({"image": "lab", **RAN}))
    assert job.outcome() == ("Error", 3)
    assert len(world.kubelet.started) == 1


@pytest.mark.parametrize(
    ("fault", "submissions"),
    [
        pytest.param(END_SESSION, 2, id="before sbatch"),
        pytest.param(f'answer "$@"; {END_SESSION}', 1, id="before the receipt"),
    ],
)
def test_a_session_that_dies_in_the_middle_of_a_submission(run, slurm, fault, submissions):
    slurm.inject_once("sbatch", fault)
    job = run("victim", **RAN)
    assert job.outcome(patience=600) == ("Error", 3)
    assert (slurm.ledger(), slurm.submissions(), len(slurm.jobs)) == (["victim"], submissions, 1)


def test_a_cut_link_and_a_purge_start_nothing_twice_while_the_queue_shows_the_job(world, run, slurm):
    slurm.inject_once("sbatch", f'answer "$@"; own=$PWD; cd /; rm -rf "$own"; {END_SESSION}')
    run(**RAN, nativeArgs=["--hold"]).shows(reason="Held")
    world.sleep(600)
    assert slurm.submissions() == 1


def test_two_operators_run_each_job_once(world, run, slurm):
    world.operator()
    jobs = [run(**RAN) for _ in range(10)]
    assert {job.outcome() for job in jobs} == {("Error", 3)}
    assert (sorted(slurm.ledger()), slurm.submissions()) == (sorted(job.name for job in jobs), 10)


def test_an_edit_of_the_backend_lets_its_submission_finish(world, backend, run, slurm):
    slurm.submit_time = 8
    job = run("victim", **RAN)
    job.shows(reason="Submitting")
    world.sleep(1)
    for limit in (5, 6):
        backend.patch({"maxJobs": limit})
        world.sleep(1)
    assert job.outcome() == ("Error", 3)
    assert (slurm.sessions_cut_off, slurm.submissions(), job.status["attempt"]["submission"]) == (0, 1, 1)


def test_a_submission_that_hangs_does_not_keep_an_edited_backend_waiting(world, backend, run, slurm):
    slurm.submit_time = 3600
    job = run("victim", **RAN)
    job.shows(reason="Submitting")
    world.sleep(1)
    slurm.submit_time = 0
    backend.patch({"setup": "true"})
    backend.shows("Ready")
    assert job.outcome(patience=600) == ("Error", 3)
    assert (slurm.sessions_cut_off, slurm.ledger()) == (1, ["victim"])


def test_a_cancel_does_not_wait_for_the_submission_of_an_edited_backend(world, backend, run, slurm):
    job = run(script="gate")
    job.shows(phase="Running")
    slurm.submit_time = 3600
    run(**RAN).shows(reason="Submitting")
    world.sleep(1)
    backend.patch({"maxJobs": 5})
    job.patch({"cancel": True})
    assert (job.outcome()[0], slurm.sessions_cut_off) == ("Cancelled", 0)
