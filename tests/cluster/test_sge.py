"""What only Grid Engine does, on a real cell."""

import pytest

from tests.harness.waiting import eventually
from tests.targets.sge import GridEngineTarget

pytestmark = pytest.mark.xdist_group("sge")


@pytest.fixture
def sge(servers):
    return servers.target(GridEngineTarget)


def test_a_job_in_the_error_state_is_reported_with_its_cause_and_removed(namespace, sge):
    shims = sge.shims()
    shims.inject("qsub", 'set -- -i /no/such/input "$@"')
    sge.backend(namespace, setup=shims.setup)
    job = sge.job(namespace, command=["true"])
    assert job.outcome() == ("StartError", 255)
    assert "Eqw" in job.status["message"]
    assert "/no/such/input" in job.status["message"]
    eventually(lambda: not sge.is_live(job.status))


def test_a_job_of_ours_in_the_error_state_is_removed_though_nothing_follows_it(namespace, sge):
    submit = "qsub -terse -i /no/such/input -o /dev/null -e /dev/null -b y -N {} true"
    stray, foreign = (
        {"nativeId": sge.login.sh(submit.format(name)).strip()} for name in ("jfabcdefghijkl-gone", "theirs")
    )
    sge.backend(namespace, pollInterval="300ms")
    eventually(lambda: stray["nativeId"] not in sge.login.sh("qstat | cut -c 1-8").split())
    assert foreign["nativeId"] in sge.login.sh("qstat | cut -c 1-8").split()
    sge.cancel(foreign)


def test_memory_and_gpus_are_for_the_job_and_not_for_each_slot(namespace, sge):
    sge.backend(namespace)
    resources = {"cpu": 3, "memory": "300Mi", "gpu": 2}
    first = sge.job(namespace, script="echo $NSLOTS $(ulimit -v); sleep 600", resources=resources)
    assert eventually(lambda: first.shows(phase="Running") and sge.output(first)) == f"3 {300 * 1024}\n"
    second = sge.job(namespace, command=["true"], resources={"gpu": 1})
    second.until(lambda status: "offers only qc:gpu" in status.get("message", ""))
    first.delete()
    assert second.outcome() == ("Completed", 0)


def test_a_job_with_both_limits_fails_for_the_one_that_it_passed(namespace, sge):
    sge.backend(namespace)
    fill = "for _ in 1 2 3 4 5 6 7 8; do dd if=/dev/zero bs=40M count=1 | sleep 600 & done"
    # A busy Grid Engine can overlook a job's first processes.
    hog = f"{fill}; sleep 15; {fill}; wait"
    resources = {"cpu": 2, "memory": "160Mi"}
    big = sge.job(namespace, script=hog, resources=resources, timeLimit="1h")
    slow = sge.job(namespace, command=["sleep", "600"], resources=resources, timeLimit="3s")
    assert (big.outcome(), slow.outcome()) == (("OOMKilled", 137), ("DeadlineExceeded", 137))


def test_directives_count_and_the_sites_defaults_break_nothing(namespace, sge):
    shims = sge.shims()
    shims.inject("qsub", 'echo "-sync y -b y -r y -S /bin/false" >.sge_request')
    sge.backend(namespace, setup=shims.setup)
    job = sge.job(namespace, script="#$ -cwd -pe smp 2\necho $JOBFERRY_CPUS $RESTARTED; sleep 600")
    assert eventually(lambda: job.shows(phase="Running") and sge.output(job)) == "2 0\n"
    record = sge.login.sh(f"qstat -j {job.status['nativeId']}")
    assert ["restart:", "n"] in [line.split() for line in record.splitlines()]


def test_an_old_array_script_keeps_its_numbers_when_the_site_splits_it(namespace, sge, request):
    sge.cell.configure(max_aj_tasks=2)
    request.addfinalizer(lambda: sge.cell.configure(max_aj_tasks=75000))
    sge.backend(namespace)
    script = """#$ -S /bin/bash -cwd -V -t 10-50:10 -tc 9
        echo ${BASH_VERSION:+bash} $SGE_TASK_{ID,FIRST,LAST,STEPSIZE} $JOB_ID ${SGE_JOB_SPOOL_DIR##*/}"""
    job = sge.job(namespace, script=script, array={"count": 5})
    assert job.outcome() == ("Completed", 0)
    seen, ids, parts = zip(*(line.rsplit(" ", 2) for line in sge.outputs(job)), strict=True)
    assert list(seen) == [f"bash {task} 10 50 10" for task in range(10, 51, 10)]
    assert (len(set(ids)), len({part.partition(".")[0] for part in parts})) == (1, 3)


def test_tasks_in_the_error_state_are_reported_and_removed(namespace, sge):
    shims = sge.shims()
    shims.inject("qsub", 'set -- -i /no/such/input "$@"')
    sge.backend(namespace, setup=shims.setup)
    job = sge.job(namespace, command=["true"], array={"count": 3})
    assert job.outcome() == ("StartError", 255)
    eventually(lambda: ["/no/such/input" in line[-1] for line in sge.failures(job)] == [True] * 3)
    eventually(lambda: "Eqw" not in sge.login.sh("qstat"))


def test_the_status_lists_the_queues(namespace, sge):
    queues = sge.backend(namespace).until(lambda status: "queues" in status)["queues"]
    assert [queue["name"] for queue in queues] == sge.login.sh("qconf -sql").split()
