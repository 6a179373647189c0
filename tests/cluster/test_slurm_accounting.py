"""A Slurm with accounting, whose controller forgets a finished job within seconds."""

import json
import re
from datetime import datetime, timedelta

import pytest

from tests.harness.cli import Cli
from tests.harness.waiting import eventually
from tests.targets.slurm import SlurmTarget

HOG = ["dd", "if=/dev/zero", "of=/dev/null", "bs=400M", "count=1"]
SETTINGS = "MinJobAge=2\nAccountingStorageEnforce=limits\n"


@pytest.fixture(scope="module")
def site(servers):
    with SlurmTarget.start(servers, accounting=True, extra_conf=SETTINGS) as target:
        target.admin("sacctmgr", "-i", "add", "account", "lab")
        target.admin("sacctmgr", "-i", "add", "user", target.sshd.user, "account=lab")
        eventually(lambda: target.login.sh("sbatch --test-only --wrap=true && echo ok", check=False))
        yield target


def end_unwatched(operator, site, jobs, gate, meanwhile=lambda: None):
    """The jobs end, and leave the queue, while no operator runs."""
    for job in jobs:
        job.shows(phase="Running")
    operator.kill()
    meanwhile()
    site.login.sh(f"touch {gate}")
    eventually(lambda: not site.login.sh("squeue --me -t all -h").strip(), patience=150)


def test_accounting_gives_the_verdict_and_the_record_the_code(namespace, operator, site):
    site.backend(namespace, accountingDelay="1m")
    gate = f"{site.folder()}/gate"
    wait = f"until [ -e {gate} ]; do sleep 0.2; done\n"
    jobs = {
        ("Completed", 0): site.job(namespace, script=wait),
        ("Error", 137): site.job(namespace, script=f"{wait}exit 137"),
        ("OOMKilled", 255): site.job(
            namespace, script=f"{wait}{' '.join(HOG)}\nexit 0", resources={"memory": "64Mi"}
        ),
        ("Cancelled", 143): site.job(namespace, command=["sleep", "600"]),
    }
    end_unwatched(operator, site, jobs.values(), gate, lambda: site.cancel(jobs["Cancelled", 143].status))
    operator.start()
    assert [job.outcome() for job in jobs.values()] == list(jobs)


def test_accounting_has_a_named_job_whose_answer_was_lost(namespace, operator, site):
    shims, gate = site.shims(), f"{site.folder()}/gate"
    site.backend(namespace, setup=shims.setup, accountingDelay="1h").shows("Ready")
    # Until the gate opens, no listing tells the operator the ids.
    shims.inject(
        "squeue", f"[ -e {gate} ] || {{ echo 'JOBID|NAME|STATE|EXIT_CODE|NODELIST|REASON|'; exit; }}"
    )
    shims.inject("sacct", f"[ -e {gate} ] || exit 0")
    # Another job keeps it from starting. A hold would also keep it out of sacct's search by time.
    shims.inject(
        "sbatch",
        """[ ! -e job.sh ] || {
            ahead=$("$real" --parsable --exclusive -w node1 -o /dev/null -D / --wrap 'sleep 600')
            scancel "$("$real" "$@")"; scancel "$ahead"; echo Something broke; exit 124; }""",
    )
    scripts = {name: f"#SBATCH -w node1 -J '{name}'\ntrue" for name in ("Align_S1", "a, b")}
    for name, script in scripts.items():
        site.login.sh(f"rm -f {gate}")
        job = site.job(namespace, script=script)
        job.until(lambda status: "Something broke" in status["message"])
        eventually(lambda name=name: name in site.login.sh("sacct -X -n -P -S now-600 -o JobName"))
        eventually(lambda: not site.login.sh("squeue --me -t all -h").strip(), patience=150)
        site.login.sh(f"touch {gate}")
        assert (job.outcome(), job.status["nativeState"]) == (("Cancelled", 255), "CANCELLED")
    assert shims.submissions() == 2


def test_the_record_stands_in_while_accounting_is_down(namespace, operator, site):
    backend = site.backend(namespace)
    gate = f"{site.folder()}/gate"
    job = site.job(namespace, script=f"until [ -e {gate} ]; do sleep 0.2; done; exit 200")
    end_unwatched(operator, site, [job], gate)
    site.slurm.daemon("slurmdbd").stop()
    try:
        operator.start()
        assert job.outcome() == ("Error", 200)
        assert "its own record" in job.status["message"]
        assert site.job(namespace, command=["true"]).outcome() == ("Completed", 0)
        backend.shows("Ready")
    finally:
        site.slurm.daemon("slurmdbd").start()
        # slurmctld takes some seconds to connect again, and accounting hears of no job until then.
        last = site.login.sh("sbatch --parsable -o /dev/null -D / --wrap=true").strip()
        eventually(lambda: "COMPLETED" in site.login.sh(f"sacct -X -n -o State -j {last}", check=False))


def test_a_result_waits_for_accounting_that_has_not_heard_of_the_job(namespace, site):
    shims, ended = site.shims(), f"{site.folder()}/ended"
    site.backend(namespace, setup=shims.setup, pollInterval="1s")
    # There is no row for three seconds after the end. Later questions wait until the step is counted.
    shims.inject(
        "sacct",
        f"""case $* in *TotalCPU*)
            [ -z "$(find {ended} -newermt '3 seconds ago')" ] || exit 0
            until "$real" "$@" | grep -q '[.]0|COMPLETED'; do sleep 0.2; done
        esac""",
    )
    job = site.job(namespace, script=f"srun sh -c '(ulimit -t 2; while :; do :; done); touch {ended}'")
    assert job.result()["usage"]["cpuTime"] in ("2s", "3s")


def test_a_cap_on_submissions_makes_jobs_wait_their_turn(namespace, site):
    shims, gate = site.shims(), f"{site.folder()}/gate"
    limit = ("sacctmgr", "-i", "modify", "user", site.sshd.user, "set")
    site.admin(*limit, "MaxSubmitJobs=2")
    eventually(lambda: "MaxSubmitJobs=2(" in site.admin("scontrol", "show", "assoc_mgr"))
    site.backend(namespace, setup=shims.setup, pollInterval="3s")
    jobs = [site.job(namespace, script=f"until [ -e {gate} ]; do sleep 0.2; done") for _ in range(12)]
    eventually(lambda: [status.get("reason") for status in namespace.statuses()].count("Throttled") == 10)
    throttled = next(status for status in namespace.statuses() if status["reason"] == "Throttled")
    assert "AssocMaxSubmitJobLimit" in throttled["message"]
    assert shims.submissions() < len(jobs), "the jobs behind the first refused one are not tried"
    site.login.sh(f"touch {gate}")
    assert {job.outcome() for job in jobs} == {("Completed", 0)}
    site.admin(*limit, "MaxSubmitJobs=-1")


def test_usage_has_the_steps_on_all_nodes_and_a_queued_job_its_estimated_start(namespace, site):
    site.backend(namespace)
    gate, release = site.gate()
    # The limit counts CPU time, so a busy machine changes nothing.
    burn = "srun -n 2 sh -c '(ulimit -t 2; while :; do :; done); true'"
    whole = {"queue": "wide", "resources": {"nodes": 2}, "nativeArgs": ["--exclusive"], "timeLimit": "1h"}
    first = site.job(namespace, script=f"{burn}; {gate}", **whole)
    assert first.until(lambda status: status.get("nodes"))["nodes"] == ["node1", "node2"]
    second = site.job(namespace, command=["true"], **whole)
    estimate = second.until(lambda status: status.get("estimatedStartTime"))["estimatedStartTime"]
    wait = datetime.fromisoformat(estimate) - datetime.fromisoformat(first.status["startTime"])
    assert timedelta(minutes=58) < wait < timedelta(minutes=62)
    release()
    assert first.result()["usage"]["cpuTime"] in ("4s", "5s")
    assert "estimatedStartTime" not in second.result()


@pytest.mark.full
def test_usage_agrees_with_sacct_on_retries_arrays_and_two_nodes(cluster, namespace, site):
    site.backend(namespace)
    burn, small = "(ulimit -t 1; while :; do :; done); sleep 12", {"cpu": 2, "memory": "200Mi"}
    retry = [{"limit": 1, "memoryFactor": 2}]
    jobs = [
        site.job(namespace, script=f"{burn}; [ $JOBFERRY_ATTEMPT = 2 ]", retry=retry, resources=small),
        site.job(
            namespace,
            script=f"{burn}; [ $JOBFERRY_INDEX != 1 ]",
            array={"count": 3},
            retry=retry,
            resources=small,
        ),
        site.job(namespace, script=f"#SBATCH --gres=gpu:2\n{burn}", deletionPolicy="Delete"),
        site.job(namespace, script=f"srun sh -c '{burn}'", queue="wide", resources={"nodes": 2, "cpu": 3}),
        site.job(
            namespace, command=["sleep", "6"], array={"count": 4, "pack": {"slots": 2}}, resources=small
        ),
    ]
    assert [job.outcome()[1] for job in jobs] == [0, 1, 0, 0, 0]
    for job in jobs[1:3]:
        job.delete()
        job.gone()

    def accounted():
        fields = "State,ElapsedRaw,CPUTimeRAW,TotalCPU,AllocTRES,WorkDir"
        lines = site.login.sh(f"sacct -n -P --noconvert -S now-1hour -o {fields}").splitlines()
        rows = [line.split("|") for line in lines if f"/{namespace.name}/" in line]
        return all(row[0] != "RUNNING" for row in rows) and rows

    def held(rows, name):
        counts = (re.search(rf"\b{name}=(\d+)", row[4]) for row in rows)
        return sum(int(row[1]) * int(count[1]) for row, count in zip(rows, counts, strict=True) if count)

    rows = eventually(accounted)
    expected = {
        "attempts": len(rows),
        "cpu_hours": sum(int(row[2]) for row in rows) / 3600,
        "cpu_used_hours": sum(60 * int(row[3][:2]) + float(row[3][3:]) for row in rows) / 3600,
        "memory_gib_hours": held(rows, "mem") / 1024 / 3600,
        "gpu_hours": held(rows, "gres/gpu") / 3600,
    }
    said = Cli(cluster.control_plane.kubeconfig)("usage", "-n", namespace.name, "-o", "json").stdout
    (ours,) = json.loads(said)["rows"]
    print(expected, ours)
    assert all(expected.values())
    assert {name: ours[name] for name in expected} == pytest.approx(expected, rel=0.02)
