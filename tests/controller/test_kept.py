"""No result is destroyed unless that was asked for, and never one that is being read or was not delivered."""

import os
import shlex
from pathlib import Path

import pytest

DELETE = {"deletionPolicy": "Delete"}
GITOPS = {"labels": {"kustomize.toolkit.fluxcd.io/name": "lab"}}
# The second output is never written, so the delivery fails.
UNDELIVERED = {"script": "echo precious >model", "outputs": [{"path": "report", "result": "report"}]}
SECRET_INPUT = {"inputs": [{"path": "key", "secretKeyRef": {"name": "api", "key": "key"}}]}
AT_THE_LIMIT = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"
ONE_OR_MANY = pytest.mark.parametrize("more", [{}, {"array": {"count": 2}}], ids=["single", "array"])


def folder_of(status):
    return Path((status.get("array") or status["attempt"])["placement"]["folder"])


def files_in(folder):
    return {path.relative_to(folder): path.read_text() for path in folder.rglob("*") if path.is_file()}


def said(world, job, reason):
    world.wait(lambda: reason in [event.reason for event in job.events()])
    return next(event.message for event in job.events() if event.reason == reason)


def reading(name):
    return {"inputs": [{"path": "up", "fromJob": name}]}


@ONE_OR_MANY
def test_deletion_keeps_results_and_logs_and_takes_the_secrets(world, namespace, run, more):
    namespace.secret("api", {"TOKEN": "hunter2", "licence": "sesame\n"})
    job = run(
        "train",
        script="echo weights >model; echo said",
        env=[{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "api", "key": "TOKEN"}}}],
        inputs=[{"path": "keys/licence", "secretKeyRef": {"name": "api", "key": "licence"}}],
        **more,
    )
    folder = folder_of(job.result())
    assert "hunter2" in str(files_in(folder))
    job.delete()
    job.gone()
    left = files_in(folder)
    assert {path.name for path in left if not path.parts[0].startswith("attempts-")} == {
        *("model", "stdout", *([] if more else ["stderr"]), "deleted", "format.6")
    }
    assert set(left.values()) >= {"weights\n", "said\n", "train Completed\n"}
    assert ("hunter2" in str(left), "sesame" in str(left)) == (False, False)
    assert f"{folder} stays on slurm://" in said(world, job, "FolderKept")


def test_a_secrets_copy_that_the_job_has_rewritten_is_a_result(namespace, run):
    namespace.secret("api", {"key": "sesame"})
    job = run(script="echo mine >key", **SECRET_INPUT)
    folder = folder_of(job.result())
    job.delete()
    job.gone()
    assert (folder / "run-1/key").read_text() == "mine\n"


def test_a_job_that_is_deleted_in_the_queue_never_starts_in_its_kept_folder(run, slurm):
    slurm.full = True
    job = run(script="echo ran >>~/ledger")
    queued = job.shows(phase="Queued")
    job.delete()
    job.gone()
    (slurm.home / ".jobferry/spent" / folder_of(queued).name).unlink()
    slurm.start(queued)
    assert slurm.ledger() == []


@pytest.mark.parametrize(("own", "stays"), [({}, False), ({"deletionPolicy": "Retain"}, True)])
def test_a_backend_can_make_delete_the_default(namespace, slurm, own, stays):
    slurm.backend(namespace, defaults=DELETE)
    job = slurm.job(namespace, command=["true"], **own)
    folder = folder_of(job.result())
    job.delete()
    job.gone()
    assert folder.exists() == stays


def test_an_edit_of_the_policy_runs_nothing_and_counts_until_the_site_is_reached(world, run, slurm):
    job = run(command=["false"], **DELETE)
    folder, slurm.reachable = folder_of(job.result()), False
    job.delete()
    said(world, job, "DeletionWaits")
    job.patch({"deletionPolicy": "Retain"})
    world.sleep(1)
    slurm.reachable = True
    job.gone()
    assert (folder.exists(), slurm.submissions()) == (True, 1)


@ONE_OR_MANY
def test_a_time_to_live_leaves_the_only_copy_of_an_output(world, run, slurm, more):
    outputs = [{"path": "report", "url": "s3://data/$(JOBFERRY_INDEX)" if more else "s3://data/one"}]
    job = run(**UNDELIVERED | {"outputs": outputs}, **more, **DELETE, ttlSecondsAfterFinished=15)
    status = job.result()
    job.gone()
    assert (status["reason"], status["undelivered"]) == ("StagingFailed", [1])
    assert "precious\n" in files_in(folder_of(status)).values()
    assert "not delivered" in said(world, job, "FolderKept")


@pytest.mark.parametrize(("edit", "stays"), [({"runId": "2"}, True), ({"retryId": "2"}, False)])
def test_only_a_delivery_in_the_same_run_makes_up_for_one_that_failed(run, slurm, edit, stays):
    job = run(**UNDELIVERED | {"script": "cp ~/report . || true"}, **DELETE)
    folder = folder_of(job.result())
    (slurm.home / "report").touch()
    job.patch(edit)
    assert job.outcome() == ("Completed", 0)
    job.delete()
    job.gone()
    assert folder.exists() == stays


def test_a_failed_job_whose_outputs_came_out_loses_its_folder(run):
    job = run(**UNDELIVERED | {"script": "touch report; exit 3"}, **DELETE)
    folder = folder_of(job.result())
    job.delete()
    job.gone()
    assert not folder.exists()


@ONE_OR_MANY
@pytest.mark.parametrize("through", ["", "up/"], ids=["directly", "through a deleted job's folder"])
def test_a_folder_is_removed_only_when_its_reader_has_ended(world, operator, run, slurm, through, more):
    first = run("first", script="echo part >data", **DELETE)
    folder = folder_of(first.result())
    middle = run("middle", command=["true"], **reading("first"))
    middle.result()
    source = "middle" if through else "first"
    reader = run(
        "reader", script=f"gate; cat up/{through}data", updatePolicy="Ignore", **reading(source), **more
    )
    reader.shows(phase="Running")
    reader.patch({"inputs": None})
    middle.delete()
    first.delete()
    assert "Job reader is reading" in said(world, first, "DeletionWaits")
    operator.start()
    world.sleep(60)
    slurm.open_gate()
    assert (reader.outcome(), set(slurm.outputs(reader))) == (("Completed", 0), {"part"})
    first.gone()
    assert not folder.exists()


@ONE_OR_MANY
def test_a_job_that_could_not_be_submitted_holds_up_no_deletion(world, run, slurm, more):
    first = run("first", command=["true"], **DELETE)
    first.result()
    slurm.inject("sbatch", AT_THE_LIMIT)
    reader = run(command=["cat", "up/data"], **reading("first"), **more)
    reader.shows(reason="Throttled")
    first.delete()
    first.gone()
    slurm.inject("sbatch", "")
    world.sleep(60)
    assert reader.status["reason"] == "WaitingForDependency"
    run("first", script="echo new >data")
    assert (reader.outcome(), set(slurm.outputs(reader))) == (("Completed", 0), {"new"})


def test_a_job_does_not_expire_while_one_that_needs_it_has_failed(world, run, slurm):
    up = run("up", script="seq 5 >a", ttlSecondsAfterFinished=2, **DELETE)
    down = run(script="cat up/a && test -e ~/mended", **reading("up"))
    assert down.outcome() == ("Error", 1)
    world.sleep(120)
    (slurm.home / "mended").touch()
    down.patch({"retryId": "2"})
    assert down.outcome() == ("Completed", 0)
    up.gone()


@pytest.mark.parametrize("policy", ["Retain", "Delete"])
def test_an_expired_array_that_is_tried_again_offers_the_files_of_all_its_tasks(
    world, namespace, run, slurm, policy
):
    script = 'touch made; [ "$JOBFERRY_INDEX" != 3 ] || test -e ~/mended'
    spec = {"script": script, "array": {"count": 5}, "ttlSecondsAfterFinished": 60, "deletionPolicy": policy}
    job = namespace.job({"backend": "site", **spec}, **GITOPS)
    folder = folder_of(job.result())
    job.until(lambda status: status.get("expired") and "leftovers" not in status)
    assert folder.exists() == (policy == "Retain")
    (slurm.home / "mended").touch()
    job.patch({"retryId": "2"})
    status = job.result()
    assert (status["reason"], len(list(Path(status["workDir"]).glob("*/made")))) == ("Completed", 5)


@ONE_OR_MANY
def test_a_read_only_working_folder_loses_its_secrets_all_the_same(namespace, run, slurm, monkeypatch, more):
    if os.geteuid() == 0:
        real, as_a_user = slurm.sh, "setpriv --bounding-set=-dac_override sh -c"
        monkeypatch.setattr(slurm, "sh", lambda line, stdin: real(f"{as_a_user} {shlex.quote(line)}", stdin))
    namespace.secret("api", {"key": "sesame"})
    job = run(script="echo weights >model; chmod -R a-w .", **SECRET_INPUT, **more)
    folder = folder_of(job.result())
    job.delete()
    job.gone()
    assert ("sesame" in str(files_in(folder)), "weights\n" in files_in(folder).values()) == (False, True)


def test_an_input_from_a_secret_stays_for_as_long_as_another_job_reads_it(world, namespace, run, slurm):
    namespace.secret("api", {"key": "sesame"})
    first = run("first", command=["true"], **SECRET_INPUT)
    folder = folder_of(first.result())
    reader = run(script="gate; test -s up/key", **reading("first"))
    reader.shows(phase="Running")
    first.delete()
    world.sleep(20)
    slurm.open_gate()
    assert reader.outcome() == ("Completed", 0)
    first.gone()
    assert list((folder / "run-1").iterdir()) == []


def test_a_simulated_success_delivers_nothing(namespace, run):
    namespace.backend({"type": "simulated"}, "dry").shows("Ready")
    job = run(**UNDELIVERED, **DELETE)
    folder = folder_of(job.result())
    job.patch({"backend": "dry"})
    assert job.outcome() == ("Completed", 0)
    job.delete()
    job.gone()
    assert folder.exists()


def test_a_withheld_result_has_not_been_delivered(namespace, run):
    namespace.secret("api", {"USER_NAME": "alice"})
    spec = UNDELIVERED | {"script": "echo alice 0.93 >report", "envFrom": [{"secretRef": {"name": "api"}}]}
    job = run(**spec, **DELETE)
    folder = folder_of(job.result())
    job.delete()
    job.gone()
    assert (folder / "run-1/report").read_text() == "alice 0.93\n"


@pytest.mark.parametrize("also_lacks_a_secret", [False, True])
def test_a_throttled_job_reads_the_latest_run_of_its_source(namespace, run, slurm, also_lacks_a_secret):
    namespace.secret("api", {"TOKEN": "hunter2"})
    first = run("first", script="echo old >data")
    first.result()
    slurm.inject("sbatch", f'case "$PWD" in */reader-*) {AT_THE_LIMIT};; esac')
    slurm.backend(namespace, "second")
    secret = [{"secretRef": {"name": "api"}}]
    reader = run("reader", backend="second", script="cat up/data", envFrom=secret, **reading("first"))
    reader.shows(reason="Throttled")
    if also_lacks_a_secret:
        namespace.call("delete", "secrets", "api")
    first.patch({"script": "echo new >data"})
    first.result()
    namespace.secret("api", {"TOKEN": "hunter2"})
    slurm.inject("sbatch", "")
    assert (reader.outcome(), slurm.outputs(reader)) == (("Completed", 0), ["new"])


@pytest.mark.parametrize(("moves", "reason"), [(False, "Completed"), (True, "Rejected")])
def test_no_job_reads_a_folder_that_has_only_some_of_an_arrays_tasks(
    world, namespace, run, slurm, moves, reason
):
    site, name = (world.slurm("spare"), "spare") if moves else (slurm, "site")
    if moves:
        site.backend(namespace, name)
    up = run("up", script="[ $JOBFERRY_INDEX != 1 ] || test -e ~/mended", array={"count": 3})
    up.result()
    (site.home / "mended").touch()
    up.patch({"backend": name, "retryId": "2"})
    assert up.outcome() == ("Completed", 0)
    status = run(backend=name, command=["ls", "up/0", "up/1", "up/2"], **reading("up")).result()
    assert (status["reason"], "in several places" in status["message"]) == (reason, moves)


def test_a_handler_for_a_failure_that_did_not_come_holds_up_no_expiry(run):
    alert = run(command=["true"], dependsOn=[{"name": "up", "condition": "Failed"}])
    up = run("up", command=["true"], ttlSecondsAfterFinished=5)
    assert alert.outcome() == ("DependencyFailed", 255)
    up.gone()
