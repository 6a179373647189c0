"""The command runs once through faults that take a real sshd and Slurm. tests/controller has the others."""

import pytest

from tests.harness.waiting import eventually
from tests.targets.base import waiting_for

# Each leaves a marker without a receipt, as a login node's crash does.
END_SESSION = "kill -9 0"
PAUSE = "touch $here/reached; until [ -e $here/go ]; do sleep 0.1; done"


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(f"{PAUSE}; {END_SESSION}", id="before sbatch"),
        pytest.param(f'"$real" "$@"; {PAUSE}; {END_SESSION}', id="before the receipt"),
        pytest.param(PAUSE, id="sbatch goes on alone"),
    ],
)
def test_a_crash_in_the_middle_of_a_submission(namespace, operator, slurm, fault):
    shims, ledger = slurm.shims(), f"{slurm.folder()}/ledger"
    slurm.backend(namespace, setup=shims.setup).shows("Ready")
    shims.inject_once("sbatch", fault)
    job = slurm.job(namespace, script=f"echo ran >>{ledger}")
    eventually(lambda: slurm.login.exists(f"{shims.folder}/reached"))
    operator.kill()
    slurm.login.sh(f"touch {shims.folder}/go")
    operator.start()
    assert job.outcome() == ("Completed", 0)
    assert slurm.login.read(ledger) == "ran\n"


def test_a_submission_that_lands_after_its_successor_does_nothing(namespace, slurm):
    shims, ledger = slurm.shims(), f"{slurm.folder()}/ledger"
    slurm.backend(namespace, setup=shims.setup).shows("Ready")
    late = f'({PAUSE}; "$real" "$@" >$here/twin) </dev/null >/dev/null 2>&1 &\necho Socket timed out; exit 1'
    shims.inject_once("sbatch", late)
    job = slurm.job(namespace, script=f"echo ran | tee -a {ledger}")
    assert job.outcome() == ("Completed", 0)
    done = job.status
    assert done["attempt"]["submission"] == 2
    slurm.login.sh(f"touch {shims.folder}/go")
    twin = eventually(lambda: slurm.login.read(f"{shims.folder}/twin").strip())
    eventually(lambda: "JobState=FAILED" in slurm.admin("scontrol", "show", "job", twin))
    assert (slurm.login.read(ledger), slurm.output(job), job.status) == ("ran\n", "ran\n", done)


def test_an_orphaned_array_is_adopted_while_it_runs(namespace, slurm):
    folder = slurm.folder()
    slurm.backend(namespace).shows("Ready")
    script = (
        f"echo $JOBFERRY_INDEX >>{folder}/ledger; [ $JOBFERRY_INDEX = 0 ] || {waiting_for(f'{folder}/go')}"
    )
    spec = {"script": script, "array": {"count": 3, "parallelism": 1}}
    job = slurm.job(namespace, "long", **spec)
    eventually(lambda: slurm.login.read(f"{folder}/ledger") == "0\n1\n")
    job.patch(annotations={"jobferry.dev/orphan": "true"})
    job.delete()
    job.gone()
    job = slurm.job(namespace, "long", **spec)
    job.until(lambda status: status["phase"] == "Running" and status["tasks"]["succeeded"] == 1)
    slurm.login.write(f"{folder}/go", "")
    assert (job.outcome(), slurm.login.read(f"{folder}/ledger")) == (("Completed", 0), "0\n1\n2\n")
