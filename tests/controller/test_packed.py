"""Packed arrays, with the real worker in the stub's allocations.

The rig's clock stands still while an allocation runs, up to its end or to a task that calls `gate`.
"""

import os
import signal
from pathlib import Path

import pytest

from jobferry.api import indexes

LEDGER = 'echo "$JOBFERRY_INDEX" >>~/ledger'


@pytest.fixture
def backend(namespace, slurm):
    return slurm.backend(namespace, prologue="export JOBFERRY_PACK_LINGER=0")


@pytest.fixture
def packed(run):
    def start(script=LEDGER, name=None, *, count=20, array=None, pack=None, **spec):
        array = (array or {"count": count}) | {"pack": pack or {}}
        return run(name, script=script, array=array, **spec)

    return start


def gated_at(index):
    return f'{LEDGER}; [ "$JOBFERRY_INDEX" != {index} ] || [ "$JOBFERRY_ATTEMPT" != 1 ] || gate'


def ledger(slurm):
    return sorted(map(int, slurm.ledger()))


def folder_of(job):
    return Path(job.status["array"]["placement"]["folder"])


def failures(job):
    job.namespace.sleep(5)
    rows = (line.split("\t") for line in (folder_of(job) / "failures-1.tsv").read_text().splitlines())
    return {int(row[0]): (row[2], int(row[3])) for row in rows}


def end_allocation(slurm, state, number):
    """As a scheduler does. A process that has no handler for the signal is gone at once."""
    (job,) = (one for one in slurm.jobs.values() if one.state == "RUNNING")
    os.killpg(job.process.pid, number)
    job.process.wait()
    job.state, job.code = state, f"0:{number}"


def test_many_tasks_share_a_few_allocations_and_leave_nothing(packed, slurm):
    job = packed(count=2500, pack={"allocations": 2, "slots": 3}, resources={"cpu": 2, "memory": "1Gi"})
    assert job.outcome() == ("Completed", 0)
    assert (ledger(slurm), job.status["tasks"]["progress"]) == ([*range(2500)], "2500/2500")
    (call,) = (line.split() for line in slurm.calls("sbatch") if line.endswith("job.sh"))
    assert {"--array=0-1", "--cpus-per-task=6", "--mem=3072M", "--time=60"} <= {*call}
    # On a busy machine a chunk can be slow. It then keeps its working folders, and seals what it gives back.
    batches = [path.parent for path in folder_of(job).glob("jf*/tasks")]
    left = [path for batch in batches for path in batch.glob("[0-9]*") if not (path / "stdout").is_dir()]
    assert (len(batches) >= 3, left) == (True, [])
    assert not (folder_of(job) / "run-1/0").exists()


def test_each_task_has_its_own_result_variables_folder_and_log(packed, slurm):
    rows = [{"NAME": f"a b'{n}", "TEXT": f"$(x)\n*{n}\\n", "IFS": "x"} for n in range(6)]
    script = """printf %s "$TEXT" >text; ls -A "$JOBFERRY_SCRATCH"; touch "$JOBFERRY_SCRATCH/.left"
        echo "$JOBFERRY_KEY $SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT $JOBFERRY_CPUS ${PWD##*/}"
        case $JOBFERRY_INDEX in 1) echo bad >&2; exit 3 ;; 2) exit 137 ;; 4) kill -s KILL $$ ;; esac"""
    job = packed(script, array={"items": rows, "key": "NAME"}, pack={"slots": 2})
    assert job.outcome() == ("Error", 3)
    assert (job.status["tasks"]["failedIndexes"], job.status["logTail"]) == (
        "1-2,4",
        "a b'1 1/6 1 a b'1\nbad\n",
    )
    assert slurm.outputs(job) == [f"a b'{n} {n}/6 1 a b'{n}" for n in range(6)]
    assert [(folder_of(job) / "run-1" / row["NAME"] / "text").read_text() for row in rows] == [
        row["TEXT"] for row in rows
    ]
    record = (folder_of(job) / "failures-1.tsv").read_text()
    assert (failures(job), record.count("SIGKILL")) == (
        {1: ("Error", 3), 2: ("Error", 137), 4: ("Error", 137)},
        1,
    )


def test_a_retry_with_more_memory_gets_fewer_slots(packed, slurm):
    script = f'{LEDGER}; [ "$JOBFERRY_INDEX" != 7 ] || [ "$JOBFERRY_MEMORY_MB" = 200 ]'
    retry = [{"exitCodes": [1], "limit": 1, "memoryFactor": 2}]
    job = packed(script, pack={"slots": 4}, resources={"memory": "100Mi"}, retry=retry)
    assert (job.outcome(), ledger(slurm)) == (("Completed", 0), sorted([*range(20), 7]))
    assert {"--cpus-per-task=2", "--mem=400M"} <= {*slurm.calls("sbatch")[-1].split()}


@pytest.mark.parametrize(
    ("state", "number", "reason"),
    [
        ("PREEMPTED", signal.SIGTERM, "Preempted"),
        ("TIMEOUT", signal.SIGTERM, "Preempted"),
        ("NODE_FAIL", signal.SIGKILL, "NodeLost"),
        ("FAILED", signal.SIGKILL, "Lost"),
    ],
)
@pytest.mark.parametrize("restart", [False, True])
def test_only_the_started_task_dies_with_its_allocation(
    packed, slurm, operator, state, number, reason, restart
):
    job = packed(f"trap 'exit 0' TERM; {gated_at(9)}", count=40)
    job.until(lambda status: status.get("tasks", {}).get("running") == 1)
    end_allocation(slurm, state, number)
    if restart:
        operator.start()
    assert job.outcome() == (reason, 255)
    assert (ledger(slurm), [*failures(job)], job.status["tasks"]["succeeded"]) == ([*range(40)], [9], 39)


def test_a_task_whose_start_was_not_noted_is_not_started_again(packed, slurm):
    """A node that crashes loses what it has written and not yet sent."""
    job = packed(gated_at(9), count=40)
    job.until(lambda status: status.get("tasks", {}).get("succeeded") == 9)
    (records,) = folder_of(job).glob("*/records.*")
    end_allocation(slurm, "NODE_FAIL", signal.SIGKILL)
    records.write_text(records.read_text().partition("S 9\n")[0])
    assert (job.outcome()[0], ledger(slurm)) == ("NodeLost", [*range(40)])


def test_a_node_that_was_given_up_starts_no_task_that_has_gone_elsewhere(world, packed, slurm):
    job = packed(gated_at(9), count=40)
    job.until(lambda status: status.get("tasks", {}).get("running") == 1)
    (cut_off,) = slurm.jobs.values()
    cut_off.state = "NODE_FAIL"
    job.until(lambda status: status["tasks"]["failed"] == 1 and status["tasks"]["succeeded"] == 39)
    cut_off.state = "RUNNING"
    slurm.open_gate()
    cut_off.process.wait()
    assert ledger(slurm) == [*range(40)]


def test_a_doubled_allocation_does_nothing(packed, slurm):
    slurm.inject_once("sbatch", 'answer "$@" >/dev/null')
    job = packed(pack={"slots": 2})
    assert (job.outcome(), ledger(slurm), len(slurm.jobs)) == (("Completed", 0), [*range(20)], 2)


def test_suspend_holds_what_has_not_started(world, packed, slurm):
    job = packed(gated_at(2))
    job.until(lambda status: status.get("tasks", {}).get("running") == 1)
    job.patch({"suspend": True})
    world.sleep(60)
    slurm.open_gate()
    job.shows(phase="Suspended")
    assert ledger(slurm) == [0, 1, 2]
    job.patch({"suspend": False})
    assert (job.outcome(), ledger(slurm)) == (("Completed", 0), [*range(20)])


@pytest.mark.parametrize("how", ["cancel", "delete", "cancel while blind"])
def test_a_cancel_ends_the_allocations(packed, slurm, how):
    job = packed(gated_at(2), pack={"allocations": 1})
    job.until(lambda status: status.get("tasks", {}).get("running") == 1)
    if how.endswith("blind"):
        slurm.inject("squeue", "echo down >&2; exit 1")
    if how == "delete":
        job.delete()
        job.gone()
    else:
        job.patch({"cancel": True})
        assert (job.outcome(600)[0], [*failures(job)]) == ("Cancelled", [2])
    assert (ledger(slurm), [one.state for one in slurm.jobs.values()]) == ([0, 1, 2], ["CANCELLED"])


def test_queued_allocations_follow_an_edit_and_packing_can_be_turned_off(packed, slurm):
    slurm.full = True
    job = packed(count=4)
    job.shows(phase="Queued")
    job.patch({"array": {"pack": {"allocations": 2}}})
    job.namespace.wait(lambda: len(slurm.jobs) == 2)
    job.patch({"array": {"pack": {"slots": 4}}})
    job.namespace.wait(lambda: [one.state for one in slurm.jobs.values()] == ["CANCELLED"] * 2 + ["PENDING"])
    job.patch({"array": {"pack": None}})
    job.namespace.wait(lambda: len(slurm.jobs) == 7)
    slurm.full = False
    assert (job.outcome(), ledger(slurm)) == (("Completed", 0), [0, 1, 2, 3])


def test_allocations_that_start_no_task_are_given_up(namespace, slurm):
    slurm.backend(namespace, prologue="false")
    job = slurm.job(namespace, script=LEDGER, array={"count": 9, "pack": {}})
    assert (job.outcome(600)[0], slurm.submissions(), slurm.ledger()) == ("StartError", 3, [])
    assert "3 allocations in a row started no task" in job.status["message"]
    assert "prologue" in job.status["message"]


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"queue": "nowhere"}, "Rejected", "Invalid partition"),
        ({"queueTimeout": "1m", "nativeArgs": ["--hold"]}, "QueueTimeout", "did not start within 1m"),
        ({"timeLimit": "10m", "pack": {"timeLimit": "10m"}}, "Rejected", "must be at least 11m"),
        ({"resources": {"nodes": 2}}, "Rejected", "one process on one node"),
        ({"nativeArgs": ["--gres=gpu:1"]}, "Rejected", "gpu:1 by its slots; give that in spec.resources.gpu"),
        ({"nativeArgs": ["--signal=B:USR1@50"]}, "Rejected", "use spec.timeLimitWarning"),
        ({"script": "d=/scratch/${SLURM_JOB_ID}; mkdir $d"}, "Rejected", "share $SLURM_JOB_ID"),
        ({"script": "scancel $SLURM_JOBID"}, "Rejected", "share $SLURM_JOB_ID"),
    ],
)
def test_what_cannot_work_is_said_once(packed, slurm, spec, reason, words):
    job = packed(**spec)
    assert (job.outcome(600)[0], words in job.status["message"]) == (reason, True), job.status["message"]
    assert slurm.submissions() <= 1


def test_a_scripts_own_directives_are_those_of_one_task(packed, slurm):
    head = "#!/bin/sh\n#SBATCH -N1 -n1 -c2 --mem-per-cpu=1G -t 45 --requeue --array=10-50:10 -o out.%a\n"
    job = packed(f"{head}echo $SLURM_ARRAY_TASK_ID $JOBFERRY_MEMORY_MB", count=5, pack={"slots": 3})
    assert job.outcome() == ("Completed", 0)
    words = {*slurm.calls("sbatch")[-1].split()}
    assert ({"--cpus-per-task=6", "--mem=6144M", "--time=90"} - words, "--requeue" in words) == (set(), False)
    assert (folder_of(job) / "run-1/2/out.30").read_text() == "30 2048\n"


def test_tasks_share_no_temporary_folder_and_no_file_that_is_named_for_the_job(namespace, slurm):
    slurm.backend(namespace, prologue="export JOBFERRY_PACK_LINGER=0 TMPDIR=$HOME")
    script = f"#!/bin/sh\n#SBATCH -o {slurm.home}/log.%j.out\nls $TMPDIR; touch $TMPDIR/x\necho $SLURM_JOB_ID"
    job = slurm.job(namespace, script=script, array={"count": 2, "pack": {}})
    assert job.outcome() == ("Completed", 0)
    (own,) = (one.id for one in slurm.jobs.values())
    logs = {path.name: path.read_text() for path in slurm.home.glob("log.*")}
    assert logs == {f"log.{own}-{index}.out": f"{own}\n" for index in (0, 1)}


def test_tasks_follow_their_counterparts_with_inputs_and_results(namespace, packed, slurm):
    namespace.config_map("words", {"word": "hello"})
    first = packed(
        '[ "$JOBFERRY_INDEX" = 0 ] || echo "$JOBFERRY_INDEX" >made; [ "$JOBFERRY_INDEX" != 3 ]',
        "first",
        count=5,
    )
    second = packed(
        'cat word from/* >all 2>/dev/null; [ "$JOBFERRY_INDEX" != 4 ] || rm all',
        count=5,
        dependsOn=[{"name": "first", "perTask": True}],
        inputs=[
            {"path": "from", "fromJob": "first"},
            {"path": "word", "configMapKeyRef": {"name": "words", "key": "word"}},
        ],
        outputs=[{"path": "all", "result": "all"}],
    )
    assert (first.outcome(), second.result()["tasks"]["failedIndexes"]) == (("Error", 1), "3-4")
    assert failures(second) == {4: ("StagingFailed", 255)}
    assert [(folder_of(second) / f"run-1/{n}/all").read_text() for n in range(3)] == [
        "hello",
        "hello1\n",
        "hello2\n",
    ]


def test_a_new_cluster_adopts_a_packed_array_and_runs_no_task_again(world, operator, packed, slurm):
    job = packed(gated_at(9), "sweep", count=40)
    job.until(lambda status: status.get("tasks", {}).get("running") == 1)
    spec = job.get()["spec"]
    operator.kill()
    world.sleep(3600)
    slurm.open_gate()
    world.operator(server := world.another_server())
    slurm.backend(namespace := world.namespace("lab", server))
    assert (namespace.job(spec, "sweep").outcome(3600), ledger(slurm)) == (("Completed", 0), [*range(40)])


def test_tasks_of_a_purged_folder_are_lost_and_not_run_again(world, operator, packed, slurm):
    job = packed(gated_at(0), count=3)
    job.until(lambda status: status.get("tasks", {}).get("running") == 1)
    operator.kill()
    slurm.open_gate()
    slurm.sh(f"rm -r {folder_of(job)}", b"")
    operator.start()
    assert (job.outcome(3600)[0], job.status["tasks"]["failed"], ledger(slurm)) == ("Lost", 3, [0, 1, 2])


def test_the_site_gets_only_a_window_of_a_million_tasks(world, packed, slurm):
    slurm.full = True
    job = packed(count=1_000_000)
    status = job.until(lambda status: status.get("tasks", {}).get("queued") == 64_000)
    assert (len(str(status)) < 25_000, indexes.unpack(status["array"]["remaining"]).bit_count()) == (
        True,
        10**6,
    )
    job.patch({"cancel": True})
    assert job.outcome()[0] == "Cancelled"
