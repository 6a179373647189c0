"""What only a real Slurm decides about packed tasks: memory, GPUs, steps, time, and the commands on them."""

import pytest

from tests.harness.cli import Cli

pytestmark = pytest.mark.full


@pytest.fixture
def run(namespace, slurm):
    slurm.backend(namespace).shows("Ready")
    return lambda name=None, **spec: slurm.job(namespace, name, **spec)


@pytest.mark.parametrize("hog", ["exec {}", "exec srun -n 1 {}", "{} | cat"])
def test_a_task_that_runs_out_of_memory_is_blamed(run, slurm, hog):
    """One that was killed itself is blamed alone. One whose child was killed is no success either."""
    done, fill = f"{slurm.folder()}/done", "dd if=/dev/zero of=/dev/null count=1 bs=400M"
    beside = f"until [ -e {done} ]; do sleep 0.2; done" if hog.startswith("exec") else ":"
    script = f"case $JOBFERRY_INDEX in 0) {beside} ;; 1) {hog.format(fill)} ;; *) touch {done} ;; esac"
    slots = 2 if hog.startswith("exec") else 1
    job = run(script=script, array={"count": 6, "pack": {"slots": slots}}, resources={"memory": "100Mi"})
    assert (job.outcome()[0], job.status["tasks"]["failedIndexes"]) == ("OOMKilled", "1")


def test_each_slot_has_its_own_gpus_and_steps_run_side_by_side(run, slurm):
    folder = slurm.folder()
    step = f"touch {folder}/$JOBFERRY_INDEX; until [ -e {folder}/0 ] && [ -e {folder}/1 ]; do sleep 0.2; done"
    shown = "echo $CUDA_VISIBLE_DEVICES $SLURM_CPUS_PER_TASK $SLURM_GPUS_ON_NODE"
    script = (
        f"srun -u -c3 sh -c '{shown}'; srun --job-name=own sh -c '{step}; echo step ${{SLURM_STEP_ID:+own}}'"
    )
    job = run(script=script, array={"count": 2, "pack": {"slots": 2}}, resources={"cpu": 3, "gpu": 2})
    assert job.outcome() == ("Completed", 0), job.status.get("logTail")
    assert slurm.outputs(job) == ["0,1 3 2", "2,3 3 2", "step own", "step own"]


@pytest.mark.parametrize("target", ["Script", "Tasks"])
def test_a_warning_reaches_a_program_under_srun(run, slurm, target):
    program = """sh -c 'trap "echo warned; exit 0" USR1; while :; do sleep 0.2; done'"""
    job = run(
        script=f"case $JOBFERRY_INDEX in 0) srun {program} ;; 1) srun --job-name=own {program} ;; esac; :",
        array={"count": 2, "pack": {"slots": 2}},
        timeLimit="5m",
        timeLimitWarning={"signal": "USR1", "before": "292s", "target": target},
    )
    job.result()
    assert slurm.outputs(job) == ["warned", "warned"]


def test_an_allocation_that_is_too_long_is_told_what_to_change(run):
    job = run(command=["true"], queue="short", array={"count": 2, "pack": {}})
    assert "Lower spec.array.pack.timeLimit" in job.shows(reason="Unschedulable")["message"]


def test_logs_results_and_render_go_by_task(run, namespace, tmp_path):
    cli, script = (
        Cli.of_account(namespace, tmp_path),
        'echo "$S $JOBFERRY_ATTEMPT" | tee out; [ "$S$JOBFERRY_ATTEMPT" != b1 ]',
    )
    array = {"items": [{"S": name} for name in "abc"], "key": "S", "pack": {"slots": 2}}
    job = run(
        "sweep", script=script, array=array, retry=[{"limit": 1}], outputs=[{"path": "out", "result": "out"}]
    )
    assert job.outcome() == ("Completed", 0)
    shown = [
        cli("logs", "sweep", *words).stdout
        for words in (["--index=2"], ["--key=b"], ["--key=b", "--attempt=1"])
    ]
    assert shown == ["c 1\n", "b 2\n", "b 1\n"]
    assert all(text in cli("results", "sweep").stdout for text in ("a 1", "b 2", "c 1"))
    assert "--cpus-per-task=2" in cli("render", "sweep").stdout


def test_a_script_that_asks_for_memory_per_cpu_sees_that(run, slurm):
    script = "#!/bin/sh\n#SBATCH -c2 --mem-per-cpu=50M\nsrun --job-name=own echo $SLURM_MEM_PER_CPU"
    job = run(script=script, array={"count": 2, "pack": {"slots": 2}})
    assert (job.outcome(), slurm.outputs(job)) == (("Completed", 0), ["50", "50"])
