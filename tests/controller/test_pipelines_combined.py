"""Arrays with a key, together with cancels, retries, expiry, absent backends and a new cluster."""

from datetime import UTC, datetime

import pytest

from jobferry.api.job import JobSpec
from jobferry.lifecycle.array import resets
from tests.controller.test_pipelines import SCRIPT, after, items, outputs

GATHER = {"script": "echo $(cat up/*/out)", "inputs": [{"path": "up", "fromJob": "first"}]}
ANYHOW = {"dependsOn": [{"name": "first", "condition": "Finished"}]}
BOTH, ONE_BAD = {"a": "1", "b": "2"}, {"a": "1", "b": "bad"}


def keyed(rows, **more):
    return {"script": SCRIPT, "array": {"key": "sample", "items": items(rows), **more}}


def edit(job, rows, **more):
    job.patch({"array": {"items": items(rows)}, **more})


def test_folders_are_set_aside_once_a_deleted_backend_is_back(world, namespace, run, slurm, backend):
    first = run("first", **keyed(BOTH))
    first.result()
    backend.delete()
    world.sleep(60)
    edit(first, {"a": "3"})
    world.sleep(60)
    slurm.backend(namespace)
    assert (first.outcome(), outputs(slurm, first)) == (("Completed", 0), {"a": "3 first"})


def test_folders_are_set_aside_although_too_many_tasks_have_failed(world, run, slurm):
    first = run("first", **keyed(BOTH | {"z": "bad"}, parallelism=1, maxFailed=0))
    gather = run("gather", **GATHER, **ANYHOW)
    gather.result()
    edit(first, {"a": "1", "z": "bad"})
    world.sleep(120)
    assert (first.outcome()[0], sorted(slurm.outputs(gather))) == ("Error", ["1 first", "1 first 2 first"])


@pytest.mark.parametrize("rows", [{"a": "3", "b": "2"}, {"a": "1"}])
def test_a_cancel_leaves_no_success_for_other_rows(run, slurm, rows):
    first = run("first", **keyed(BOTH))
    first.result()
    edit(first, rows, cancel=True)
    assert (first.outcome()[0], len(slurm.ledger())) == ("Cancelled", 2)
    first.patch({"cancel": None})
    assert first.outcome() == ("Completed", 0)
    assert outputs(slurm, first) == {key: f"{value} first" for key, value in rows.items()}


def test_a_cancel_before_a_folder_is_set_aside_is_no_success(world, run, slurm):
    first = run("first", **keyed(BOTH))
    first.result()
    slurm.reachable = False
    edit(first, {"a": "1"})
    world.sleep(30)
    first.patch({"cancel": True})
    assert first.outcome()[0] == "Cancelled"


def test_a_cancelled_follower_loses_its_success_with_its_counterpart(run):
    first, second = run("first", **keyed(BOTH)), run("second", **keyed(BOTH), **after("first"))
    second.result()
    second.patch({"cancel": True})
    assert second.outcome() == ("Completed", 0)
    edit(first, BOTH | {"a": "3"})
    second.until(lambda status: status["reason"] == "Cancelled")


def test_under_ignore_a_task_that_runs_on_a_replaced_input_is_outdated(world, run, slurm):
    first = run("first", **keyed(BOTH))
    second = run("second", script="gate", array={"count": 1}, updatePolicy="Ignore", **after("first"))
    second.shows(phase="Running")
    edit(first, BOTH | {"a": "3"})
    world.sleep(60)
    slurm.open_gate()
    assert (second.outcome(), second.status["outdatedBy"]) == (("Completed", 0), ["first"])


@pytest.mark.parametrize("suspend", [False, True])
@pytest.mark.parametrize(("reads", "reason"), [("bad", "DependencyFailed"), ("3", "Completed")])
def test_under_ignore_a_queued_task_waits_for_its_new_counterpart(world, run, slurm, suspend, reads, reason):
    first = run("first", **keyed({"a": "1"}))
    first.result()
    slurm.full = True
    second = run("second", **keyed({"a": "1"}), updatePolicy="Ignore", **after("first"))
    second.shows(phase="Queued")
    second.patch({"suspend": suspend})
    world.sleep(30)
    edit(first, {"a": reads})
    world.sleep(30)
    slurm.full = False
    second.patch({"suspend": False})
    assert (second.outcome()[0], "outdatedBy" in second.status) == (reason, False)
    assert slurm.ledger() == ["first a", "first a", *["second a"] * (reads != "bad")]


def test_a_retry_that_submits_nothing_keeps_the_folder_for_other_jobs(world, run, slurm):
    run("zero", **keyed(ONE_BAD))
    first = run("first", **keyed(ONE_BAD), **after("zero"))
    first.result()
    first.patch({"retryId": "2"})
    assert first.outcome()[0] == "DependencyFailed"
    gather = run("gather", **GATHER, **ANYHOW)
    assert (gather.outcome(), slurm.outputs(gather)) == (("Completed", 0), ["1 zero first"])


@pytest.mark.parametrize(("rows", "ran"), [({"b": "2"}, []), (BOTH, ["zero a", "first a"])])
def test_a_new_cluster_knows_of_a_row_that_was_removed(world, operator, namespace, backend, slurm, rows, ran):
    def apply(namespace, rows):
        return [
            slurm.job(namespace, "zero", **keyed(rows)),
            slurm.job(namespace, "first", **keyed(rows), **after("zero")),
            slurm.job(namespace, "gather", **GATHER),
        ]

    *steps, gather = apply(namespace, BOTH)
    gather.result()
    for step in steps:
        edit(step, {"b": "2"})
    world.sleep(120)
    operator.kill()
    world.sleep(3600)
    server = world.another_server()
    namespace = world.namespace("lab", server)
    world.operator(server)
    slurm.backend(namespace)
    _, first, gather = apply(namespace, rows)
    world.sleep(200)
    assert outputs(slurm, first) == {key: f"{value} zero first" for key, value in rows.items()}
    assert (slurm.ledger()[4:], gather.result()["run"]) == (ran, 2 + bool(ran))


def test_a_new_row_fails_with_a_plain_dependency_and_runs_once_that_is_mended(run, slurm):
    reference = run("reference", script="true")
    first = run("first", **keyed({"a": "1"}), dependsOn=[{"name": "reference"}])
    first.result()
    reference.patch({"script": "false"})
    reference.result()
    edit(first, BOTH)
    assert first.outcome()[0] == "DependencyFailed"
    reference.patch({"script": "true"})
    first.until(lambda status: status["reason"] == "Completed")
    assert slurm.ledger() == ["first a", "first b"]


def test_tasks_whose_counterparts_failed_run_once_the_dependency_is_removed(run):
    run("first", script="[ $JOBFERRY_INDEX = 0 ]", array={"count": 2})
    second = run("second", script="true", array={"count": 2}, dependsOn=[{"name": "first", "perTask": True}])
    assert second.outcome()[0] == "DependencyFailed"
    second.patch({"dependsOn": None})
    assert second.outcome() == ("Completed", 0)


def test_a_sync_that_puts_back_its_own_rerun_tasks_runs_nothing(run, slurm):
    asked = in_git = {"indexes": "0", "id": "git"}
    first = run("first", **keyed(BOTH), rerunTasks=in_git)
    for second in (1, 2):
        first.result()
        spec = JobSpec.model_validate({"script": "true", "array": {"count": 2}, "rerunTasks": asked})
        asked = {"indexes": "1", "id": resets.next_rerun_id(spec, datetime.fromtimestamp(second, UTC))}
        first.patch({"rerunTasks": asked})
    first.result()
    first.patch({"rerunTasks": in_git})
    assert (first.outcome(), sorted(slurm.ledger())) == (("Completed", 0), ["first a", *["first b"] * 3])


def test_a_new_retry_id_gives_failed_tasks_a_turn_while_others_run(run, slurm):
    first = run("first", **keyed({"a": "bad", "b": "slow"}))
    first.until(lambda status: status.get("tasks", {}).get("failed"))
    first.patch({"retryId": "2"})
    first.until(lambda status: len(status["attempts"]) == 2)
    slurm.open_gate()
    assert (first.outcome()[0], sorted(slurm.ledger())) == ("Error", ["first a", "first a", "first b"])


@pytest.mark.parametrize(("rows", "runs", "started"), [(BOTH, 1, 2), (BOTH | {"c": "3"}, 2, 5)])
def test_unusable_rows_cost_an_expired_array_no_result(namespace, backend, slurm, rows, runs, started):
    spec = {"backend": "site", "ttlSecondsAfterFinished": 60, **keyed(BOTH)}
    first = namespace.job(spec, "first", labels={"kustomize.toolkit.fluxcd.io/name": "lab"})
    first.until(lambda status: status.get("expired"), patience=300)
    edit(first, {" ": "1"})
    first.shows(reason="MissingReference")
    edit(first, rows)
    assert (first.outcome(), first.status["run"], len(slurm.ledger())) == (("Completed", 0), runs, started)


@pytest.mark.parametrize(("path", "reason"), [("v", "Rejected"), ("v$(JOBFERRY_INDEX)", "Completed")])
def test_tasks_that_share_a_folder_need_a_path_each_for_their_results(run, slurm, path, reason):
    spec = {"array": {"count": 2}, "outputs": [{"path": path, "result": "v"}], "workingDir": str(slurm.home)}
    assert run(script="touch v v$JOBFERRY_INDEX", **spec).outcome()[0] == reason
