"""What a person's edits do to a job, and all that must run nothing again."""

from pathlib import Path

import pytest

RAN = {"command": ["echo", "ran"]}
GATED = 'echo "ran $1"; gate'


def test_conditions_and_events_follow_the_job(world, run, slurm):
    def holding(status):
        return {condition["type"] for condition in status["conditions"] if condition["status"] == "True"}

    job = run(script="gate; exit 3", nativeArgs=["--hold"])
    slurm.release(job.shows(reason="Held"))
    assert holding(job.shows(phase="Running")) == {"Reconciling"}
    slurm.open_gate()
    assert holding(job.result()) == {"Stalled", "Failed", "Finished"}
    assert holding(run(command=["true"]).result()) == {"Ready", "Complete", "Finished"}
    assert [(event.type, event.reason) for event in job.events()] == [
        ("Normal", "Queued"),
        ("Normal", "Held"),
        ("Normal", "Running"),
        ("Warning", "Error"),
    ]


def test_a_new_command_runs_after_the_running_one(run, slurm):
    job = run(script="gate; echo first >>~/ledger")
    job.shows(phase="Running")
    job.patch({"script": "echo second >>~/ledger; exit 3"})
    job.shows(phase="Running", run=1)
    slurm.open_gate()
    assert job.outcome() == ("Error", 3)
    assert (job.status["run"], slurm.ledger()) == (2, ["first", "second"])


@pytest.mark.parametrize(
    ("policy", "ran"), [("Wait", ["ran a", "ran b"]), ("Replace", ["ran a", "ran b"]), ("Ignore", ["ran a"])]
)
def test_the_update_policy_says_what_an_edit_does_to_a_running_job(run, slurm, policy, ran):
    job = run(script=GATED, args=["a"], updatePolicy=policy)
    first = job.shows(phase="Running")
    job.patch({"args": ["b"]})
    job.shows(phase="Running", run=2 if policy == "Replace" else 1)
    assert slurm.is_live(first) == (policy != "Replace")
    slurm.open_gate()
    assert job.result()["run"] == len(ran)
    assert slurm.outputs(job) == ran
    job.patch({"runId": "again"})
    assert job.result()["run"] == len(ran) + 1


def test_mended_settings_apply_to_a_failed_job_and_to_a_waiting_one(run, slurm):
    job = run(**RAN, queue="nowhere", timeLimit="1h")
    assert job.outcome() == ("Rejected", 255)
    slurm.full = True
    job.patch({"queue": "short"})
    stuck = job.shows(phase="Queued")
    job.patch({"timeLimit": "1m"})
    job.until(lambda status: status.get("nativeId") not in (None, stuck["nativeId"]))
    slurm.full = False
    assert job.outcome() == ("Completed", 0)
    assert slurm.jobs[stuck["nativeId"]].state == "CANCELLED"
    assert (job.status["run"], slurm.outputs(job)) == (1, ["ran"])
    assert "--time=1 " in slurm.calls("sbatch")[-1]


def test_suspend_holds_what_has_not_started(run, slurm):
    running, queued = run(script=GATED), run(**RAN, nativeArgs=["--hold"])
    running.shows(phase="Running")
    was = queued.shows(phase="Queued")
    for job in (running, queued):
        job.patch({"suspend": True})
    queued.shows(phase="Suspended")
    assert not slurm.is_live(was)
    slurm.open_gate()
    assert running.outcome() == ("Completed", 0)
    queued.patch({"suspend": False, "nativeArgs": None})
    assert queued.outcome() == ("Completed", 0)
    assert slurm.outputs(queued) == ["ran"]


def test_a_restored_job_waits_for_a_persons_word(world, namespace, backend, slurm):
    job = namespace.job({"backend": "site", **RAN}, labels={"velero.io/restore-name": "monday"})
    job.shows(phase="Pending", reason="Held")
    world.sleep(120)
    assert slurm.submissions() == 0
    job.patch(labels={"velero.io/restore-name": None})
    assert job.outcome() == ("Completed", 0)


@pytest.mark.parametrize("array", [None, {"count": 2}], ids=["job", "array"])
def test_nothing_but_an_edit_runs_a_job_again(world, namespace, operator, backend, slurm, array):
    namespace.config_map("files", {"run.sh": "echo ran >>~/ledger"})
    source = {"configMapKeyRef": {"name": "files", "key": "run.sh"}}
    spec, tasks = {"backend": "site", "scriptFrom": source, "array": array}, 2 if array else 1
    owners = {
        "flux": {"labels": {"kustomize.toolkit.fluxcd.io/name": "lab"}},
        "argo": {"annotations": {"argocd.argoproj.io/tracking-id": "lab:x"}},
    }
    jobs = [namespace.job(spec, name, **metadata) for name, metadata in owners.items()]
    folders = [
        (status := job.result()).get("array", status.get("attempt"))["placement"]["folder"] for job in jobs
    ]

    namespace.config_map("files", {"run.sh": "echo changed >>~/ledger"})
    operator.start()
    for job in jobs:
        job.patch({"timeLimit": "1h", "ttlSecondsAfterFinished": 0, "deletionPolicy": "Delete"})
    world.sleep(120)
    assert [Path(folder).exists() for folder in folders] == [False, False]
    assert [status["reason"] for status in namespace.statuses()] == ["Completed"] * 2
    assert slurm.ledger() == ["ran"] * 2 * tasks

    jobs[0].patch({"runId": "2"})
    assert jobs[0].outcome() == ("Completed", 0)
    assert slurm.ledger() == ["ran"] * 2 * tasks + ["changed"] * tasks


def test_the_tasks_of_a_run_see_one_count_whatever_an_ignored_edit_says(run, slurm):
    array = {"count": 2, "parallelism": 1}
    job = run(script='echo "$SLURM_ARRAY_TASK_COUNT"; gate', array=array, updatePolicy="Ignore")
    job.shows(phase="Running")
    job.patch({"array": {"count": 5}})
    slurm.open_gate()
    assert (job.outcome(), slurm.outputs(job)) == (("Completed", 0), ["2", "2"])


@pytest.mark.parametrize(("before", "after"), [(None, "1h"), ("1h", "2h"), ("1h", None)])
def test_an_edit_of_the_queue_timeout_repeats_no_command_that_failed(world, run, slurm, before, after):
    job = run(command=["false"], **({"queueTimeout": before} if before else {}))
    job.result()
    job.patch({"queueTimeout": after})
    world.sleep(60)
    assert (job.outcome(), slurm.submissions()) == (("Error", 1), 1)
    job.patch({"retryId": "again"})
    assert (job.outcome(), slurm.submissions()) == (("Error", 1), 2)


@pytest.mark.parametrize("more", [{}, {"array": {"count": 2}}], ids=["single", "array"])
def test_a_longer_queue_timeout_gives_another_turn_to_a_job_that_timed_out(run, slurm, more):
    slurm.full = True
    job = run(command=["true"], queueTimeout="20s", **more)
    assert job.outcome() == ("QueueTimeout", 255)
    slurm.full = False
    job.patch({"queueTimeout": "1h"})
    assert job.outcome() == ("Completed", 0)


def test_a_timeout_that_an_array_has_got_past_lets_no_later_edit_repeat_it(world, run, slurm):
    slurm.full = True
    job = run(script="echo ran >>~/ledger; exit 1", queueTimeout="20s", array={"count": 2})
    job.result()
    slurm.full = False
    job.patch({"queueTimeout": "1h"})
    assert job.outcome() == ("Error", 1)
    job.patch({"queueTimeout": None})
    world.sleep(60)
    assert slurm.ledger() == ["ran"] * 2
