"""A job whose status is lost finds its run on the site, and nothing starts twice."""

import copy
import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from jobferry.backends.contract import INSPECTION_INTERVAL
from jobferry.lifecycle import reruns
from jobferry.lifecycle.adoption import LOOK_AGAIN

ONE_OR_MANY = pytest.mark.parametrize("more", [{}, {"array": {"count": 1}}], ids=["single", "array"])
RAN = "echo ran$JOBFERRY_INDEX >>~/ledger"
RESULT = {"script": f"{RAN}; gate; echo 42 >r; exit 3", "outputs": [{"path": "r", "result": "r"}]}
IN_TURN = {"script": f"{RAN}; gate; [ $JOBFERRY_INDEX != 1 ]", "array": {"count": 5, "parallelism": 2}}
FIVE = [f"ran{index}" for index in range(5)]
GITOPS = {"labels": {"kustomize.toolkit.fluxcd.io/name": "lab"}}
ADOPT = "jobferry.dev/adopt"
# How long a backend that has stopped is still taken to be alive.
LEASE = 1500
# An absence counts after one accountingDelay, and a result that is missing after another.
DELAYS = 360


class Cluster:
    """A cluster with the namespace lab and a backend on the site."""

    def __init__(self, world, slurm):
        self.server = world.another_server()
        self.operator = world.operator(self.server)
        self.namespace = world.namespace("lab", self.server)
        slurm.backend(self.namespace)

    def restore(self, backup):
        self.operator.kill()
        self.server.objects = backup
        self.operator.start()

    def apply(self, spec, name="job", **metadata):
        return self.namespace.job({"backend": "site", **spec}, name, **metadata)


@pytest.fixture
def old(world, slurm):
    return Cluster(world, slurm)


@pytest.fixture
def rebuilt(world, slurm, old):
    """Throws the old cluster away, and gives a new one."""

    def rebuild(after=LEASE):
        old.operator.kill()
        world.sleep(after)
        return Cluster(world, slurm)

    return rebuild


def orphan(job):
    job.patch(annotations={"jobferry.dev/orphan": "true"})
    job.delete()
    job.gone()


def folders(slurm):
    return sorted(path.name for path in slurm.home.glob(".jobferry/jobs/lab/*"))


def entries(slurm):
    return sorted(slurm.home.glob(".jobferry/runs/lab/*/*"))


def adoptions(job):
    return [event.reason for event in job.events()].count("Adopted")


@pytest.mark.parametrize("ended", [False, True])
def test_a_new_cluster_gets_the_result_of_a_job_that_ran_once(world, old, rebuilt, slurm, ended):
    before = old.apply(RESULT).shows(phase="Running")
    if ended:
        slurm.open_gate()
        world.sleep(5)
    job = rebuilt().apply(RESULT)
    if not ended:
        assert job.shows(phase="Running")["nativeId"] == before["nativeId"]
        slurm.open_gate()
    status = job.result()
    assert (status["exitCode"], status["results"], status["workDir"]) == (3, {"r": "42"}, before["workDir"])
    world.sleep(5)
    assert (slurm.ledger(), slurm.submissions(), len(folders(slurm)), adoptions(job)) == (["ran"], 1, 1, 1)


@pytest.mark.parametrize("ended", [False, True])
def test_an_array_is_adopted_task_by_task(old, rebuilt, slurm, ended):
    first = old.apply(IN_TURN)
    first.until(lambda status: status.get("tasks", {}).get("running") == 2)
    if ended:
        slurm.open_gate()
        first.result()
    job = rebuilt().apply(IN_TURN)
    job.until(lambda status: status.get("tasks", {}).get("running") == 2 or "exitCode" in status)
    slurm.open_gate()
    tasks = job.result()["tasks"]
    assert (tasks["progress"], tasks["failedIndexes"]) == ("4/5", "1")
    assert (sorted(slurm.ledger()), len(folders(slurm))) == (FIVE, 1)


def test_a_pipeline_comes_back_and_runs_nothing(old, rebuilt, slurm):
    specs = {
        "up": {"script": f"{RAN}; echo v1 >data", "array": {"count": 2}},
        "down": {"script": "cat in/0/data >>~/ledger", "inputs": [{"path": "in", "fromJob": "up"}]},
    }
    assert [old.apply(spec, name).outcome() for name, spec in specs.items()] == [("Completed", 0)] * 2
    new = rebuilt()
    jobs = [new.apply(spec, name) for name, spec in specs.items()]
    assert [(job.outcome(), job.status["run"]) for job in jobs] == [(("Completed", 0), 1)] * 2
    assert sorted(slurm.ledger()) == ["ran0", "ran1", "v1"]


@ONE_OR_MANY
def test_an_orphan_is_adopted_at_once_and_its_reader_is_left_alone(world, old, slurm, more):
    spec = {"script": RAN, **more}
    up = old.apply(spec)
    down = old.apply({"script": "echo read >>~/ledger", "inputs": [{"path": "in", "fromJob": "job"}]}, "down")
    before = down.result()
    orphan(up)
    assert old.apply(spec).outcome() == ("Completed", 0)
    world.sleep(60)
    assert (len(slurm.ledger()), down.status) == (2, before)


@pytest.mark.parametrize("restored", ["no status", "the first batch"])
def test_an_older_status_gives_way_to_the_sites(old, slurm, restored):
    job = old.apply(IN_TURN)
    backup = job.until(lambda status: status.get("tasks", {}).get("running") == 2)
    slurm.open_gate()
    job.result()
    old.operator.kill()
    status = backup if restored == "the first batch" else {"observedGeneration": -1}
    old.namespace.call("patch", "batchjobs", "job/status", {"status": status})
    old.operator.start()
    assert (job.result()["tasks"]["progress"], sorted(slurm.ledger())) == ("4/5", FIVE)


def test_an_older_etcd_repeats_no_retry(old, slurm):
    job = old.apply({"script": f"{RAN}; gate; exit 3", "retry": [{"reasons": ["Error"], "limit": 2}]})
    job.shows(phase="Running")
    backup = copy.deepcopy(old.server.objects)
    slurm.open_gate()
    job.result()
    old.restore(backup)
    assert (len(job.result()["attempts"]), len(slurm.ledger())) == (3, 3)


@ONE_OR_MANY
@pytest.mark.parametrize("policy", ["Retain", "Delete"])
def test_a_job_that_is_deleted_and_made_again_runs(old, slurm, more, policy):
    for _ in range(2):
        job = old.apply({"script": RAN, "deletionPolicy": policy, **more})
        job.result()
        job.delete()
        job.gone()
    assert (len(slurm.ledger()), list(slurm.home.glob(".jobferry/runs/lab/*"))) == (2, [])


def test_other_work_under_the_same_name_runs_in_a_folder_of_its_own(old, rebuilt, slurm):
    old.apply({"script": "echo old >>~/ledger"}).result()
    job = rebuilt(after=0).apply({"script": "echo new >>~/ledger"})
    assert (job.result()["run"], slurm.ledger(), len(folders(slurm))) == (1, ["old", "new"], 2)


def test_an_adopted_job_can_be_edited_adopted_again_and_deleted(old, rebuilt, slurm):
    old.apply({"script": RAN}).result()
    new = rebuilt()
    job = new.apply({"script": RAN})
    job.result()
    job.patch({"runId": reruns.next_id("", datetime.now(UTC))})
    job.result()
    orphan(job)
    job = new.apply({"script": RAN, "deletionPolicy": "Delete"})
    assert (job.result()["run"], len(slurm.ledger()), len(folders(slurm))) == (2, 2, 1)
    job.delete()
    job.gone()
    assert (folders(slurm), entries(slurm)) == ([], [])


@ONE_OR_MANY
def test_what_was_taken_back_from_the_queue_is_submitted(old, rebuilt, slurm, more):
    slurm.full = True
    first = old.apply({"script": RAN, **more})
    first.shows(phase="Queued")
    first.patch({"suspend": True})
    first.shows(phase="Suspended")
    slurm.full = False
    assert (rebuilt().apply({"script": RAN, **more}).outcome(), len(slurm.ledger())) == (("Completed", 0), 1)


@pytest.mark.parametrize("policy", ["Retain", "Delete"])
def test_an_expired_job_stays_done_until_it_is_deleted(old, rebuilt, slurm, policy):
    spec = {"script": f"{RAN}; echo 42 >r", "outputs": RESULT["outputs"], "ttlSecondsAfterFinished": 0}
    first = old.apply(spec | {"deletionPolicy": policy}, **GITOPS)
    first.until(lambda status: status.get("expired") and "leftovers" not in status)
    new = rebuilt()
    job = new.apply(spec | {"deletionPolicy": policy}, **GITOPS)
    assert (job.result()["results"], job.status["expired"], slurm.ledger()) == ({"r": "42"}, True, ["ran"])
    job.delete()
    job.gone()
    assert (new.apply({**spec, "ttlSecondsAfterFinished": None}).result()["run"], len(slurm.ledger())) == (
        1,
        2,
    )


@pytest.mark.parametrize("mended", [False, True])
def test_a_job_keeps_its_records_until_the_journal_has_taken_its_final_status(
    world, old, rebuilt, slurm, mended
):
    spec = {"script": RAN, "ttlSecondsAfterFinished": 10, "deletionPolicy": "Delete"}
    job = old.apply(spec, **GITOPS)
    job.result()
    (entry,) = entries(slurm)
    entry.parent.rename(aside := slurm.home / "aside")
    entry.parent.touch()
    world.sleep(100)
    assert ("FolderLeft" in [event.reason for event in job.events()], len(folders(slurm))) == (True, 1)
    if not mended:
        old.operator.kill()
    entry.parent.unlink()
    aside.rename(entry.parent)
    world.sleep(35)
    assert len(folders(slurm)) == (not mended)
    assert (rebuilt().apply(spec, **GITOPS).outcome(), slurm.ledger()) == (("Completed", 0), ["ran"])


@ONE_OR_MANY
def test_a_job_is_held_until_the_other_cluster_is_known_to_be_lost(world, old, rebuilt, slurm, more):
    old.apply({"script": RAN, **more}).result()
    job = rebuilt(after=0).apply({"script": RAN, **more})
    assert ADOPT in job.shows(reason="Held")["message"]
    world.sleep(LEASE + LOOK_AGAIN)
    assert (job.outcome(), len(slurm.ledger())) == (("Completed", 0), 1)


@ONE_OR_MANY
def test_two_living_clusters_share_and_cancel_nothing(world, old, slurm, more):
    spec = {"script": f"{RAN}; gate", "deletionPolicy": "Delete", **more}
    first = old.apply(spec)
    first.shows(phase="Running")
    second = Cluster(world, slurm).apply(spec)
    second.shows(reason="Held")
    world.sleep(INSPECTION_INTERVAL + LOOK_AGAIN)
    status = second.shows(phase="Running")
    assert (len(slurm.ledger()), status["workDir"] == first.status["workDir"]) == (2, False)
    second.delete()
    second.gone()
    slurm.open_gate()
    assert (first.outcome(), len(folders(slurm)), len(entries(slurm))) == (("Completed", 0), 1, 1)


@pytest.mark.parametrize(("choice", "runs"), [("the run", 1), ("none", 2)])
def test_an_annotation_ends_the_hold(old, rebuilt, slurm, choice, runs):
    lineage = old.apply({"script": RAN}).result()["lineage"]["id"]
    job = rebuilt(after=0).apply({"script": RAN})
    assert f"{ADOPT}={lineage}" in job.shows(reason="Held")["message"]
    job.patch(annotations={ADOPT: lineage if choice == "the run" else choice})
    assert (job.outcome(), len(slurm.ledger())) == (("Completed", 0), runs)


def test_a_held_job_that_is_deleted_leaves_the_other_run_alone(old, rebuilt, slurm):
    running = old.apply(RESULT).shows(phase="Running")
    job = rebuilt(after=0).apply(RESULT | {"deletionPolicy": "Delete"})
    job.shows(reason="Held")
    job.delete()
    job.gone()
    assert (slurm.is_live(running), len(folders(slurm)), len(entries(slurm))) == (True, 1, 1)


def test_two_runs_are_not_chosen_between(old, slurm):
    ids = []
    for _ in range(2):
        job = old.apply({"script": RAN}, annotations={ADOPT: "none"})
        ids.append(job.result()["lineage"]["id"])
        orphan(job)
    job = old.apply({"script": RAN})
    assert " or ".join(sorted(ids)) in job.shows(reason="Held")["message"]
    job.patch(annotations={ADOPT: "mistyped"})
    job.until(lambda status: "names no run" in status["message"])
    job.patch(annotations={ADOPT: ids[1]})
    assert (job.result()["lineage"]["id"], len(slurm.ledger())) == (ids[1], 2)


def test_a_job_restored_by_velero_is_adopted_with_its_label_on(old, rebuilt, slurm):
    old.apply(IN_TURN).shows(phase="Running")
    job = rebuilt().apply(IN_TURN, labels={"velero.io/restore-name": "monday"})
    slurm.open_gate()
    assert (job.result()["tasks"]["progress"], sorted(slurm.ledger())) == ("4/5", FIVE)


def forged(change):
    def forge(text):
        heading, body = text.splitlines()
        stored = json.loads(body)
        change(stored["status"])
        return f"{heading}\n{json.dumps(stored)}\n"

    return forge


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: "",
        lambda text: text[:-40],
        lambda text: "9" + text,
        forged(lambda status: status.update(formatVersion=99)),
        forged(lambda status: status["attempt"].update(token="../../x")),
        forged(lambda status: status["attempt"]["placement"].update(folder="/home/lab/jobs/a/b-c")),
        forged(lambda status: status["attempt"]["placement"].update(site="slurm://lab@other:22")),
    ],
    ids=["empty", "cut", "heading", "later", "token", "folder", "site"],
)
def test_an_entry_that_is_in_doubt_holds_the_job(old, slurm, damage):
    job = old.apply({"script": RAN})
    job.result()
    orphan(job)
    (entry,) = entries(slurm)
    entry.write_text(damage(entry.read_text()))
    job = old.apply({"script": RAN})
    assert (f"{ADOPT}=none" in job.shows(reason="Held")["message"], len(slurm.ledger())) == (True, 1)
    job.patch(annotations={ADOPT: "none"})
    assert (job.outcome(), len(slurm.ledger())) == (("Completed", 0), 2)


def test_a_job_that_cannot_write_its_entry_is_not_submitted(old, slurm):
    blocked = Path(slurm.home, ".jobferry/runs/lab")
    blocked.parent.mkdir(exist_ok=True)
    blocked.touch()
    job = old.apply({"script": RAN})
    assert ("Cannot write" in job.shows(reason="BackendNotReady")["message"], slurm.submissions()) == (
        True,
        0,
    )
    blocked.unlink()
    assert job.outcome() == ("Completed", 0)


def test_a_job_with_a_long_history_does_not_adopt_its_own_past(old, slurm):
    job = old.apply({"script": RAN})
    job.result()
    (entry,) = entries(slurm)
    first = entry.read_text()
    for run in range(2, 14):
        entry.write_text(first)
        job.patch({"runId": str(run)})
        job.result()
    assert (job.status["run"], len(slurm.ledger()), adoptions(job)) == (13, 13, 0)


@ONE_OR_MANY
def test_a_hold_is_no_time_in_a_queue(world, old, rebuilt, slurm, more):
    spare = world.slurm("spare")
    spec = {"script": RAN, "queueTimeout": "1m", **more}
    old.apply(spec).result()
    new = rebuilt(after=0)
    spare.backend(new.namespace, "spare")
    pool = {"members": ["site", "spare"], "overflowAfter": "1m"}
    new.namespace.backend({"type": "pool", "pool": pool}, "pool").shows("Ready")
    job = new.apply(spec | {"backend": "pool"})
    job.shows(reason="Held")
    world.sleep(LOOK_AGAIN + 30)
    job.shows(reason="Held")
    job.patch(annotations={ADOPT: "none"})
    assert (job.outcome(), len(slurm.ledger()), spare.ledger()) == (("Completed", 0), 2, [])


def test_an_orphan_is_adopted_through_another_backend_of_the_cluster(old, slurm):
    slurm.backend(old.namespace, "twin")
    job = old.apply(RESULT)
    job.shows(phase="Running")
    orphan(job)
    job = old.apply(RESULT | {"backend": "twin"})
    assert (job.shows(phase="Running")["backend"], slurm.submissions()) == ("twin", 1)


def test_an_adopted_job_whose_folder_was_purged_is_found_in_the_queue(old, slurm):
    job = old.apply(RESULT)
    running = job.shows(phase="Running")
    orphan(job)
    shutil.rmtree(running["attempt"]["placement"]["folder"])
    assert (old.apply(RESULT).shows(phase="Running")["nativeId"], slurm.submissions()) == (
        running["nativeId"],
        1,
    )


@ONE_OR_MANY
@pytest.mark.parametrize("sealed", [False, True])
def test_a_run_that_is_purged_and_forgotten_is_lost_and_not_run_again(old, rebuilt, slurm, more, sealed):
    job = old.apply({"script": f"{RAN}; gate", **more})
    job.shows(phase="Running")
    if not sealed:
        old.operator.kill()
    shutil.rmtree(slurm.home / ".jobferry/jobs/lab")
    slurm.forget_all_jobs()
    if sealed:
        job.result(DELAYS)
    assert rebuilt().apply({"script": f"{RAN}; gate", **more}).outcome(DELAYS) == ("Lost", 255)
    assert len(slurm.ledger()) == 1


def test_a_purged_array_that_has_room_for_more_tasks_repeats_none(world, old, rebuilt, slurm):
    old.apply(IN_TURN).until(lambda status: status.get("tasks", {}).get("running") == 2)
    old.operator.kill()
    slurm.open_gate()
    slurm.forget_all_jobs()
    shutil.rmtree(slurm.home / ".jobferry/jobs/lab")
    job = rebuilt().apply(IN_TURN | {"array": {"count": 5}})
    assert (job.outcome(DELAYS), sorted(slurm.ledger())) == (("Lost", 255), FIVE)


@ONE_OR_MANY
def test_what_the_scheduler_had_turned_away_is_submitted(old, rebuilt, slurm, more):
    slurm.inject("sbatch", "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1")
    old.apply({"script": RAN, **more}).shows(reason="Throttled")
    old.operator.kill()
    slurm.inject("sbatch", "")
    job = rebuilt().apply({"script": RAN, **more})
    assert (job.outcome(DELAYS), len(slurm.ledger())) == (("Completed", 0), 1)


def test_a_run_that_one_new_cluster_has_adopted_is_not_the_next_ones(world, old, rebuilt, slurm):
    old.apply({"script": RAN}).result()
    rebuilt().apply({"script": RAN}).result()
    assert Cluster(world, slurm).apply({"script": RAN}).shows(reason="Held")


@ONE_OR_MANY
def test_a_backup_from_before_a_job_was_taken_back_follows_its_successor(old, slurm, more):
    slurm.full = True
    job = old.apply({"script": f"{RAN}; gate", **more})
    job.shows(phase="Queued")
    backup = copy.deepcopy(old.server.objects)
    job.patch({"suspend": True})
    job.shows(phase="Suspended")
    slurm.full = False
    job.patch({"suspend": False})
    job.shows(phase="Running")
    old.restore(backup)
    job.shows(phase="Running")
    slurm.open_gate()
    assert (job.outcome(), len(slurm.ledger())) == (("Completed", 0), 1)


@ONE_OR_MANY
def test_a_backup_from_before_a_job_expired_gets_its_result(world, old, slurm, more):
    job = old.apply({"script": f"{RAN}; gate", "ttlSecondsAfterFinished": 0, **more}, **GITOPS)
    job.shows(phase="Running")
    backup = copy.deepcopy(old.server.objects)
    slurm.open_gate()
    job.until(lambda status: status.get("expired") and "leftovers" not in status)
    old.restore(backup)
    world.sleep(400)
    assert (job.outcome(), len(slurm.ledger())) == (("Completed", 0), 1)


@ONE_OR_MANY
def test_a_folder_that_a_job_got_while_it_was_held_goes_with_it(old, rebuilt, slurm, more):
    spec = {"script": RAN, "deletionPolicy": "Delete", **more}
    lineage = old.apply(spec).result()["lineage"]["id"]
    job = rebuilt(after=0).apply(spec)
    job.shows(reason="Held")
    job.patch({"suspend": True})
    job.shows(phase="Suspended")
    job.patch({"suspend": False}, annotations={ADOPT: lineage})
    job.result()
    job.delete()
    job.gone()
    assert (folders(slurm), len(slurm.ledger())) == ([], 1)
