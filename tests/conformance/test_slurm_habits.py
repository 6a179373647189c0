"""What people's own Slurm scripts do, by SSH and by REST."""

import pytest

from jobferry.backends.registry import CAPABILITIES
from tests.harness.waiting import eventually

pytestmark = pytest.mark.not_on(*(name for name in CAPABILITIES if not name.startswith("slurm")))


def test_a_task_has_the_variables_of_slurms_arrays_however_it_was_submitted(run, target):
    script = """#!/bin/sh
#SBATCH --array=2-6:2
[ "$SLURM_ARRAY_JOB_ID" ] && echo "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_MAX"
"""
    job = run(script=script, array={"count": 3, "parallelism": 2})
    assert job.outcome() == ("Completed", 0)
    assert target.outputs(job) == ["2/6", "4/6", "6/6"]


@pytest.mark.not_on("slurmrest-22.05")
def test_a_job_that_renames_itself_is_followed_and_cancelled(namespace, operator, run, target):
    rename = 'scontrol update jobid="$SLURM_JOB_ID" jobname=stage2 && echo renamed'
    ending, staying = (run(script=f"{rename} && {rest}") for rest in ("exit 3", "exec sleep 600"))
    assert ending.outcome() == ("Error", 3)
    assert ending.status["nativeState"] == "FAILED"
    running = staying.until(lambda status: status["phase"] == "Running" and target.output(staying))
    operator.start()
    staying.patch({"cancel": True})
    assert staying.outcome()[0] == "Cancelled"
    assert staying.status["nativeState"] == "CANCELLED"
    eventually(lambda: not target.is_live(running))
