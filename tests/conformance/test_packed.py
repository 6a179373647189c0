"""Packed arrays are the same on every backend that is reached over SSH."""

import pytest

from tests.conformance.test_text import AWKWARD
from tests.harness.waiting import eventually

pytestmark = pytest.mark.over_ssh
TWO = {"slots": 2}


@pytest.mark.essential
def test_each_packed_task_has_its_own_result_and_retries(run, target):
    script = """
        echo "$JOBFERRY_INDEX $JOBFERRY_ATTEMPT $JOBFERRY_CPUS $JOBFERRY_MEMORY_MB"
        case $JOBFERRY_INDEX.$JOBFERRY_ATTEMPT in [14].1) exit 75 ;; 3.*) exit 3 ;; 5.*) exit 75 ;; esac
    """
    retry = [{"exitCodes": [75], "limit": 1}]
    job = run(script=script, array={"count": 60, "pack": TWO}, retry=retry, resources={"memory": "100Mi"})
    assert (job.outcome(), job.status["tasks"]["failedIndexes"]) == (("Error", 3), "3,5")
    firsts, seconds = [f"{index} 1 1 100" for index in range(60)], [f"{index} 2 1 100" for index in (1, 4, 5)]
    assert target.outputs(job) == sorted(firsts + seconds)


def test_cells_stay_text_in_a_packed_array(run, target):
    items = [{"CELL": "".join(AWKWARD[start::3]), "UID": str(start)} for start in range(3)]
    script = """printf '%s ' "$(env | grep ^UID=)"; printf %s "$CELL" | od -An -tx1 | tr -d ' \\n'; echo"""
    job = run(script=script, array={"items": items, "pack": {"allocations": 2}})
    assert job.outcome() == ("Completed", 0)
    assert target.outputs(job) == [f"UID={row['UID']} {row['CELL'].encode().hex()}" for row in items]


def test_a_task_past_its_time_limit_ends_alone(run, target):
    script = """[ "$JOBFERRY_INDEX" != 2 ] || { trap 'echo told; exit 0' TERM; sleep 600 & wait; }"""
    job = run(script=script, timeLimit="10s", array={"count": 9, "pack": TWO})
    assert (job.outcome()[0], job.status["tasks"]["failedIndexes"]) == ("DeadlineExceeded", "2")
    assert target.outputs(job) == ["told"]


@pytest.mark.parametrize("how", ["cancelled", "killed"])
def test_only_the_started_task_ends_with_its_allocation(run, target, how):
    ledger = f"{target.folder()}/ledger"
    # The slot's parent is the worker.
    killing = "kill -s KILL $(awk '/^PPid/ { print $2 }' /proc/$PPID/status) $PPID $$"
    end = killing if how == "killed" else "trap 'exit 0' TERM; sleep 600 & wait"
    script = f'echo "$JOBFERRY_INDEX" >>{ledger}; [ "$JOBFERRY_INDEX" != 9 ] || {{ {end}; }}'
    job = run(script=script, array={"count": 30, "pack": {}})
    if how == "cancelled":
        eventually(lambda: target.login.exists(ledger) and "9" in target.login.read(ledger).split())
        target.cancel(job.until(lambda status: status["tasks"]["running"] == 1))
    assert job.outcome()[0] in (("Lost",) if how == "killed" else ("Cancelled", "Lost"))
    assert job.status["tasks"]["failedIndexes"] == "9"
    assert sorted(map(int, target.login.read(ledger).split())) == [*range(30)]


def test_cancel_ends_a_packed_array(run):
    job = run(
        command=["sleep", "600"],
        array={"count": 9, "pack": TWO},
        retry=[{"reasons": ["Cancelled"], "limit": 3}],
    )
    job.until(lambda status: status.get("tasks", {}).get("running") == 2)
    job.patch({"cancel": True})
    assert job.outcome()[0] == "Cancelled"
    assert (job.status["tasks"]["failed"], job.status["tasks"]["pending"]) == (2, 7)
