"""What the drivers make of errors that pass, and of ids that a job could have written into its claim."""

import re
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jobferry.backends.scheduler.driver import Complaint
from jobferry.backends.scheduler.htcondor import HTCondor
from jobferry.backends.scheduler.lsf import Lsf
from jobferry.backends.scheduler.pbs import Pbs
from jobferry.backends.scheduler.sge import GridEngine
from jobferry.backends.scheduler.torque import Torque
from jobferry.jobscript.records import NATIVE_ID
from jobferry.plan.builder import make_plan
from tests.unit.builders import backend_spec, job

DRIVERS = {
    name: kind(backend_spec(type=name))
    for name, kind in {
        "sge": GridEngine,
        "lsf": Lsf,
        "pbs": Pbs,
        "torque": Torque,
        "htcondor": HTCondor,
    }.items()
}
TRANSIENT = {
    "sge": [
        "Unable to run job: failed sending gdi request.",
        "Unable to run job: failed to munge encode authinfo: Socket communication error.",
        'Unable to run job: request limit "qsub:add:job:*:*=50" exceeded.',
        "Unable to run job: can't get job id.",
        "Unable to run job: unable to send data to JSV.",
        "Unable to initialize environment because of error: unable to read qmaster name: no file",
    ],
    "lsf": [
        "Cannot locate master LIM now, try later. Job not submitted.",
        "External authentication failed. Job not submitted.",
        "Batch daemon cannot fork. Job not submitted.",
        "Failed in sending/receiving a message. Job not submitted.",
        "Cannot allocate memory. Job not submitted.",
        "Bad communication channel. Job not submitted.",
    ],
    "pbs": [
        "qsub: Request not allowed: Server shutting down",
        "qsub: Server connection table full",
        "qsub: Failed to save job/resv, refer server logs for details",
        "qsub: Resource temporarily unavailable",
        "qsub: request rejected as filter hook 'check' got an alarm call. Please inform Admin",
        "auth: MUNGE user-authentication on encode failed with `Socket communication error`",
    ],
    "torque": [
        "qsub: submit error (Batch protocol error)",
        "qsub: submit error (Error reading data from socket)",
        "qsub: submit error (Too many submit retries)",
        "qsub: submit error (Job function must be temporarily delayed)",
        "munge_encode failed: Socket communication error (6)",
    ],
    "htcondor": [
        "\nERROR: Failed to commit job submission into the queue.\n",
        "\nERROR: Failed to create cluster\n",
        '\nERROR: Failed to set Iwd="/r" for job 7.0 (110)\n\nERROR: Failed to queue job.\n',
        "ERROR: SECMAN:2007:Failed to end classad message.",
    ],
}


@pytest.mark.parametrize(("name", "said"), [(name, said) for name in TRANSIENT for said in TRANSIENT[name]])
def test_an_error_that_goes_away_is_no_refusal(name, said):
    assert DRIVERS[name].complaint(said) is Complaint.TRANSIENT


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("sge", "Unable to run job: Name a project with -P."),
        ("lsf", "Name a project with -P. Job not submitted."),
        ("pbs", "qsub: Name a project with -P"),
        ("htcondor", "ERROR: Failed to commit job submission into the queue.\nERROR: Name a project\n"),
    ],
)
def test_a_sites_own_words_are_not_taken_for_such_an_error(name, said):
    assert DRIVERS[name].complaint(said) is None


def submit(name, programs, **spec):
    """Runs the real submit line, with shell functions in the place of the scheduler's programs."""
    driver = DRIVERS[name]
    line = driver.submit_command(make_plan(job(**spec), driver.spec, driver.capabilities), "name")
    script = f"{programs}\n{driver.prelude}\n{{ {line}; }} 2>&1"
    return subprocess.run(["/bin/sh", "-c", script], capture_output=True, text=True)


@pytest.mark.parametrize(("status", "expected"), [(25, Complaint.THROTTLED), (1, None)])
def test_a_jsv_asks_for_patience_by_qsubs_status(status, expected):
    done = submit("sge", f"qsub() {{ echo 'Unable to run job: We drain.' >&2; return {status}; }}")
    assert (done.returncode, GridEngine.complaint(done.stdout)) == (status, expected)


PBS_LIMITS = """qstat() {
    case $* in
    '-Q -f -w workq') printf '    %s\\n' 'max_queued_res.ncpus = [u:PBS_GENERIC=8],[u:alice=32]' \\
        'max_queued_res.ncpus = [g:"a b"=1],[p:lab=4]' 'max_queued_res.ngpus = [o:PBS_ALL=0]' \\
        'queued_jobs_threshold_res.ncpus = [u:PBS_GENERIC=64]' 'max_run_res.ncpus = [o:PBS_ALL=1]' ;;
    '-B -f -w') printf '    %s\\n' 'max_queued_res.mem = [o:PBS_ALL=2gb]' \\
        'max_queued_res.walltime = [g:PBS_GENERIC=02:00:00]' ;;
    esac
}"""


@pytest.mark.parametrize(
    ("limit", "spec", "alone"),
    [
        ("per-user limit on resource ncpus in queue workq", {"resources": {"cpu": 8}}, False),
        ("per-user limit on resource ncpus in queue workq", {"resources": {"cpu": 9}}, True),
        ("per-user limit on resource ncpus in queue workq", {"resources": {"cpu": 5, "nodes": 2}}, True),
        (
            "per-user limit on resource ncpus in queue workq",
            {"nativeArgs": ["-lselect=2:ncpus=4+ncpus=1"]},
            True,
        ),
        ("per-user limit on resource ncpus in queue workq", {}, False),
        ("per-user limit on resource ncpus in queue hidden", {"resources": {"cpu": 99}}, False),
        ("user alice's limit on resource ncpus in queue workq", {"resources": {"cpu": 9}}, False),
        ("project lab's limit on resource ncpus in queue workq", {"resources": {"cpu": 5}}, True),
        (
            "per-user limit on resource ncpus in queue workq for jobs in 'Q' state",
            {"resources": {"cpu": 9}},
            False,
        ),
        ("limit on resource ngpus in queue workq", {}, True),
        ("limit on resource mem in complex", {"resources": {"memory": "2Gi"}}, False),
        ("limit on resource mem in complex", {"resources": {"memory": "2049Mi"}}, True),
        ("per-group limit on resource walltime in complex", {"timeLimit": "2h"}, False),
        ("per-group limit on resource walltime in complex", {"timeLimit": "2h1s"}, True),
        ("queue workq's per-user limit", {"resources": {"cpu": 99}}, False),
    ],
)
def test_pbs_refuses_a_job_that_passes_a_limit_by_itself_and_throttles_any_other(limit, spec, alone):
    done = submit(
        "pbs", f'{PBS_LIMITS}\nqsub() {{ echo "qsub: would exceed {limit}" >&2; return 38; }}', **spec
    )
    expected = Complaint.REJECTED if alone else Complaint.THROTTLED
    assert (done.returncode, Pbs.complaint(done.stdout)) == (38, expected)


def test_pbs_asks_for_no_limits_when_a_job_is_taken():
    done = submit("pbs", "qsub() { echo 7.head; }; qstat() { echo asked; }")
    assert (done.returncode, done.stdout) == (0, "7.head\n")


ONE_JOB = {
    "sge": r"[1-9]\d*(\.[1-9]\d*)?",
    "lsf": r"[1-9]\d*(\[[1-9]\d*\])?",
    "htcondor": r"[1-9]\d*\.\d+",
    **dict.fromkeys(["pbs", "torque"], r"\d+(\[\d+\])?(\.[\w.-]+)?"),
}
USUAL = {"sge": "7.2", "lsf": "7[2]", "htcondor": "7.0", "pbs": "7[2].head", "torque": "7[2].head"}


def cancelled(name, ids):
    programs = "".join(f'{one}() {{ printf "%s\\n" "$@"; }}\n' for one in ("qdel", "condor_rm"))
    script = f'{programs}jf_lsf() {{ shift; printf "%s\\n" "$@"; }}\n{DRIVERS[name].cancel_command(ids)}'
    return subprocess.run(["/bin/sh", "-c", script], capture_output=True, text=True, check=True).stdout.split(
        "\n"
    )[:-1]


@pytest.mark.parametrize("name", DRIVERS)
@given(st.lists(st.from_regex(r"[0-9][0-9a.@\[\]-]{0,12}", fullmatch=True), max_size=20))
@example(["0", "00", "0x0", "0[1]", "0.0", "7", "7[]", "7[].head", "7[1-9]", "7-9", "7.head@other", "7alice"])
@example([])
def test_a_cancel_names_single_jobs_only(name, ids):
    assert all(re.fullmatch(NATIVE_ID, one) for one in ids)
    assert all(re.fullmatch(ONE_JOB[name], one) for one in cancelled(name, ids))
    assert cancelled(name, [*ids, USUAL[name]])[-1] == USUAL[name]


@pytest.mark.parametrize("name", ["sge", "lsf", "htcondor"])
def test_a_cancel_names_no_number_that_wraps_around_to_0(name):
    assert cancelled(name, [f"{2**32}", f"{2**32}.1", f"7.{2**32}", f"7[{2**32}]"]) == []
