"""Packed arrays together with backups, refusals and edits."""

import copy
import signal

import pytest

from tests.controller.test_packed import LEDGER, end_allocation, folder_of, gated_at, ledger

REFUSE = 'echo "sbatch: error: Requested node configuration is not available" >&2; exit 1'


@pytest.fixture
def backend(namespace, slurm):
    return slurm.backend(namespace, prologue="export JOBFERRY_PACK_LINGER=0")


def live(slurm):
    return [one for one in slurm.jobs.values() if one.state in ("PENDING", "RUNNING")]


def running(job, count=1):
    job.until(lambda status: status.get("tasks", {}).get("running") == count)
    return job


def restore(world, operator, backup):
    operator.kill()
    world.server.objects = backup
    operator.start()


@pytest.mark.parametrize("array", [{"count": 6, "parallelism": 1}, {"count": 6, "pack": {}}, None], ids=str)
@pytest.mark.parametrize("how", ["cancel", "delete"])
def test_a_stop_after_a_restore_reaches_what_the_backup_lacks(world, operator, run, slurm, array, how):
    job = run(script=f"{LEDGER}; gate", array=array, retry=[{"reasons": ["Preempted"], "limit": 1}])
    job.shows(phase="Running")
    backup = copy.deepcopy(world.server.objects)
    end_allocation(slurm, "PREEMPTED", signal.SIGTERM)
    world.wait(lambda: len(slurm.ledger()) == 2)
    world.sleep(10)
    restore(world, operator, backup)
    job.delete() if how == "delete" else job.patch({"cancel": True})
    world.sleep(900)
    assert (live(slurm), len(slurm.ledger())) == ([], 2)


@pytest.mark.parametrize("first", ["is preempted", "lives on"])
def test_a_task_in_an_allocation_that_a_backup_lacks_is_not_lost(world, operator, run, slurm, first):
    job = running(run(script=f"{LEDGER}; gate", array={"count": 2, "pack": {}}))
    backup = copy.deepcopy(world.server.objects)
    if first == "is preempted":
        end_allocation(slurm, "PREEMPTED", signal.SIGTERM)
    else:
        job.patch({"array": {"pack": {"allocations": 2}}})
    world.wait(lambda: len(slurm.ledger()) == 2)
    world.sleep(10)
    restore(world, operator, backup)
    world.sleep(400)
    slurm.open_gate()
    job.outcome(900)
    assert ledger(slurm) == [0, 1]
    assert job.status["tasks"]["failedIndexes"] == ("0" if first == "is preempted" else "")


def test_a_task_that_was_returned_since_a_backup_gets_its_turn(world, operator, run, slurm):
    """Task 2 waits behind task 1 in a chunk."""
    script = f"{LEDGER}; [ $JOBFERRY_INDEX = 0 ] || [ $JOBFERRY_INDEX = 2 ] || [ -e ~/open ] || gate"
    job = running(run(script=script, array={"count": 5, "pack": {}}))
    slurm.full = True
    backup = copy.deepcopy(world.server.objects)
    end_allocation(slurm, "NODE_FAIL", signal.SIGKILL)
    world.sleep(100)
    world.server.objects = backup
    operator.start()
    (slurm.home / "open").touch()
    slurm.full = False
    assert (job.outcome(900)[0], ledger(slurm), job.status["tasks"]["failedIndexes"]) == (
        "NodeLost",
        [*range(5)],
        "1",
    )


@pytest.mark.parametrize("answer", [REFUSE, 'set -- --hold "$@"'], ids=["refused", "waiting"])
def test_a_larger_retry_holds_up_no_other_task(world, run, slurm, answer):
    slurm.inject("sbatch", f'case "$*" in *--mem=200M*) {answer};; esac')
    run("first", script="[ $JOBFERRY_INDEX = 0 ] || gate", array={"count": 3})
    job = run(
        script=f"{LEDGER}; [ $JOBFERRY_INDEX != 0 ]",
        array={"count": 3, "pack": {}},
        dependsOn=[{"name": "first", "perTask": True}],
        resources={"memory": "100Mi"},
        retry=[{"exitCodes": [1], "limit": 1, "memoryFactor": 2}],
    )
    world.sleep(200)
    slurm.open_gate()
    world.sleep(300)
    assert (ledger(slurm), job.status["tasks"]["succeeded"]) == ([0, 1, 2], 2)
    if answer == REFUSE:
        assert (job.outcome()[0], job.status["tasks"]["failedIndexes"]) == ("Rejected", "0")
    else:
        assert [one.state for one in live(slurm)] == ["PENDING"]


@pytest.mark.parametrize("fate", ["preempted", "idle"])
def test_spare_allocations_that_do_nothing_come_ever_more_rarely(world, run, slurm, fate):
    job = running(run(script=gated_at(0), array={"count": 5, "pack": {}}))
    slurm.full = fate == "preempted"
    if fate == "idle":
        slurm.sh(f"rm {folder_of(job)}/queue-*/*", b"")
    job.patch({"array": {"pack": {"allocations": 2}}})
    for _ in range(100):
        world.sleep(3)
        for one in live(slurm):
            one.state = "PREEMPTED" if one.state == "PENDING" else one.state
    assert 2 < slurm.submissions() < 8


@pytest.mark.parametrize("pack", [{"slots": 2}, {"allocations": 2}], ids=str)
@pytest.mark.parametrize("phase", ["Queued", "Running"])
def test_a_lower_parallelism_holds_for_the_tasks_that_have_not_started(world, run, slurm, pack, phase):
    slurm.full = phase == "Queued"
    # An allocation has only one gate.
    second = "gate" if "allocations" in pack else "until [ -e ~/open ]; do sleep 0.1; done"
    script = f"{LEDGER}; echo $SLURM_JOB_ID >~/host.$JOBFERRY_INDEX"
    if phase == "Running":
        script += f"; case $JOBFERRY_INDEX in 0) gate ;; 1) {second} ;; esac"
    job = run(script=script, array={"count": 8, "parallelism": 2, "pack": pack})
    job.shows(phase=phase)
    world.sleep(10)
    old = {str(one.id) for one in live(slurm)}
    job.patch({"array": {"parallelism": 1}})
    world.sleep(60)
    slurm.full = False
    (slurm.home / "open").touch()
    slurm.open_gate()
    assert (job.outcome(900), ledger(slurm)) == (("Completed", 0), [*range(8)])
    (host,) = {(slurm.home / f"host.{index}").read_text().strip() for index in range(2, 8)}
    assert host not in old
    assert "--cpus-per-task=1" in [one for one in slurm.calls("sbatch") if one.endswith("job.sh")][-1]
