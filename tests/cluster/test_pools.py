"""Pools: the choice of a member, and overflow from real Slurm to real pods."""

import contextlib
import re
import time

import pytest

from jobferry.sandbox.node import IMAGE
from tests.harness import crash
from tests.harness.waiting import eventually

pytestmark = pytest.mark.xdist_group("pools")
TRUE = {"command": ["true"]}
SAYS_SO = {"script": "echo ran $JOBFERRY_NAME ${JOBFERRY_INDEX:-}"}


def pool(namespace, *members, name="pool", **settings):
    return namespace.backend({"type": "pool", "pool": {"members": members, **settings}}, name)


def simulated(namespace, name, **spec):
    settings = {"queueTime": "100ms", "runTime": "100ms", **spec.pop("simulated", {})}
    backend = namespace.backend({"type": "simulated", "simulated": settings, **spec}, name)
    backend.shows("Ready")
    return backend


class Site:
    """A pool of a partition of Slurm that is full, and pods."""

    def __init__(self, namespace, slurm, pods, after="3s", **pod_spec):
        self.namespace, self.slurm, self.pods, self.shims = namespace, slurm, pods, slurm.shims()
        self.blocker = slurm.login.sh(
            "sbatch --parsable -p spare -c 64 -o /dev/null --wrap 'sleep 600'"
        ).strip()
        eventually(lambda: slurm.login.sh(f"squeue -h -j {self.blocker} -o %T").strip() == "RUNNING")
        slurm.backend(namespace, "hpc", setup=self.shims.setup, defaults={"queue": "spare"}).shows("Ready")
        pods.backend(namespace, "pods", pod={"image": IMAGE}, **pod_spec).shows("Ready")
        pool(namespace, "hpc", "pods", overflowAfter=after).shows("Ready")

    def job(self, name=None, **spec):
        return self.namespace.job({"backend": "pool", **SAYS_SO, **spec}, name)

    def free(self):
        self.slurm.login.sh(f"scancel {self.blocker}")

    def runs(self, job):
        """The lines that its commands wrote on Slurm, and in pods."""
        folder = f"~/.jobferry/jobs/{self.namespace.name}/{job.name}-*"
        on_slurm = self.slurm.login.sh(f"find {folder} -name stdout -exec cat {{}} +", check=False)
        return on_slurm.splitlines(), self.pods.outputs(job)


@pytest.fixture
def full(namespace, slurm, pods):
    with contextlib.ExitStack() as ends:

        def make(**settings):
            site = Site(namespace, slurm, pods, **settings)
            ends.callback(site.free)
            return site

        yield make


def test_jobs_overflow_from_a_full_slurm_to_pods_and_run_once(full):
    site = full()
    single, array = site.job("single"), site.job("array", array={"count": 3})
    queued = single.shows(phase="Queued", backend="hpc")
    for job, lines in ((single, ["ran single"]), (array, [f"ran array {index}" for index in range(3)])):
        assert job.outcome() == ("Completed", 0)
        assert (job.status["backend"], job.status["overflowedFrom"]) == ("pods", ["hpc"])
        assert site.runs(job) == ([], lines)
    assert not site.slurm.is_live(queued)
    assert single.status["attempt"]["number"] == 1


def test_a_job_that_slurm_starts_just_after_it_was_given_up_runs_only_as_a_pod(full):
    site = full()
    gone = 'while squeue -h -t PD,R,CF -o %i | grep -qx "$1"; do sleep 0.2; done'
    # Each call waits, since a poll also cancels a job that it finds given up.
    site.shims.inject("scancel", f'"$real" {site.blocker}; {gone}')
    job = site.job()
    native_id = job.shows(phase="Queued", backend="hpc")["nativeId"]
    assert job.outcome() == ("Completed", 0)
    assert re.search(
        r"JobState=FAILED.*ExitCode=255:0", site.slurm.admin("scontrol", "-o", "show", "job", native_id)
    )
    assert site.runs(job) == ([], [f"ran {job.name}"])


def test_a_job_that_slurm_starts_just_after_the_move_was_decided_stays(full, operator, namespace):
    site = full()
    operator.start(program=crash.program("after-overflow", namespace.name))
    job = site.job()
    eventually(lambda: not operator.running)
    assert job.status["overflowedFrom"] == ["hpc"]
    site.free()
    eventually(lambda: site.runs(job)[0])
    operator.start()
    assert job.outcome() == ("Completed", 0)
    assert (job.status["backend"], job.status.get("overflowedFrom")) == ("hpc", None)
    assert site.runs(job) == ([f"ran {job.name}"], [])


def test_each_command_runs_once_when_slurm_frees_up_in_the_middle_of_the_moves(full):
    site, jobs = full(), []
    while not any(status.get("overflowedFrom") for status in site.namespace.statuses()):
        jobs.append(site.job())
        time.sleep(0.3)
    site.free()
    for job in jobs:
        assert job.outcome() == ("Completed", 0)
        on_slurm, in_pods = site.runs(job)
        assert on_slurm + in_pods == [f"ran {job.name}"]
        assert job.status["backend"] == ("hpc" if on_slurm else "pods")


def test_no_more_jobs_leave_a_queue_than_the_next_member_has_room_for(namespace):
    simulated(namespace, "busy", simulated={"queueTime": "1h"})
    simulated(namespace, "small", maxJobs=2, simulated={"runTime": "1h"})
    pool(namespace, "busy", "small", overflowAfter="2s").shows("Ready")
    jobs = [namespace.job({"backend": "pool", **TRUE}) for _ in range(6)]

    def places():
        return sorted((status.get("backend", ""), status.get("phase", "")) for status in namespace.statuses())

    eventually(lambda: places() == [("busy", "Queued")] * 4 + [("small", "Running")] * 2, what=places)
    time.sleep(2)
    assert sum("overflowedFrom" in status for status in namespace.statuses()) == 2
    next(job for job in jobs if job.status["backend"] == "small").patch({"cancel": True})
    eventually(lambda: places().count(("busy", "Queued")) == 3 and places().count(("small", "Running")) == 2)


def test_a_job_goes_to_the_first_member_that_can_honour_it_and_has_room(namespace):
    simulated(namespace, "first", maxJobs=1, limits={"cpu": 4}, simulated={"runTime": "1h"})
    simulated(namespace, "second", maxJobs=1, limits={"cpu": 8}, simulated={"runTime": "1h"})
    pool(namespace, "first", "second").shows("Ready")

    def job(cpu):
        return namespace.job({"backend": "pool", **TRUE, "resources": {"cpu": cpu}})

    large = job(8)
    large.shows(phase="Running", backend="second")
    job(1).shows(phase="Running", backend="first")
    waiting = job(1)
    assert "second: it has maxJobs: 1" in waiting.shows(reason="Throttled", backend="pool")["message"]
    large.patch({"cancel": True})
    waiting.shows(phase="Running", backend="second")

    huge = job(9)
    assert huge.outcome() == ("Rejected", 255)
    assert re.search("first: .*allows only 4.*second: .*allows only 8", huge.status["message"])


def test_a_member_that_is_not_ready_is_passed_over_and_a_retry_may_land_on_it(namespace, slurm, pods):
    namespace.backend({"type": "slurm", **slurm.spec()}, "hpc").shows("MissingReference")
    pods.backend(namespace, "pods", pod={"image": IMAGE})
    pool(namespace, "hpc", "pods").shows("Ready")
    retry = [{"limit": 100, "backoff": "2s"}]
    job = namespace.job({"backend": "pool", "script": '[ "$SLURM_JOB_ID" ]', "retry": retry})
    job.shows(reason="RetryBackoff", backend="pods")
    namespace.secret("key", {"ssh-privatekey": slurm.login.private_key})
    assert job.outcome() == ("Completed", 0)
    assert job.status["backend"] == "hpc"


def test_a_pool_says_what_is_wrong_with_its_members(namespace, pods):
    simulated(namespace, "good")
    pods.backend(namespace, "real")
    namespace.backend({"type": "arc", "arc": {"url": "https://127.0.0.1:1", "secretName": "none"}}, "broken")
    pool(namespace, "good", name="other").shows("Ready")
    for name, members, reason, words in (
        ("narcissus", ["narcissus", "good"], "InvalidSpec", "narcissus is the pool itself"),
        ("nested", ["other"], "InvalidSpec", "other is another pool"),
        ("mixed", ["real", "good"], "InvalidSpec", "good is simulated"),
        ("partial", ["absent", "good"], "MemberNotFound", "good is simulated"),
        ("down", ["broken"], "NoMemberReady", "broken: MissingReference"),
        ("lacking", ["later"], "MemberNotFound", "no backend named later"),
    ):
        backend = pool(namespace, *members, name=name)
        assert words in backend.shows(reason)["message"]
    assert namespace.job({"backend": "narcissus", **TRUE}).result()["backend"] == "good"
    job = namespace.job({"backend": "lacking", **TRUE})
    assert "no backend named later" in job.shows(reason="BackendNotReady")["message"]
    simulated(namespace, "later")
    backend.shows("Ready")
    assert job.outcome() == ("Completed", 0)


def test_a_pool_grants_nothing_that_its_members_do_not(namespace, pods):
    theirs = namespace.cluster_backend({"type": "pod", "allowPrivileged": True, "namespaceSelector": None})
    pods.backend(namespace, "own").shows("Ready")
    theirs.shows("Ready")
    shared = namespace.cluster_backend({"type": "pool", "pool": {"members": [theirs.name]}})
    shared.shows("Ready")
    pool(namespace, theirs.name, name="sneaky").shows("MemberNotFound")
    pool(namespace, "own", name="plain").shows("Ready")
    spec = {**TRUE, "image": IMAGE, "privileged": True}
    for name in (shared.name, "sneaky"):
        assert (
            "leaves out"
            in namespace.job({"backend": name, **spec}).shows(reason="BackendNotReady")["message"]
        )
    assert namespace.job({"backend": "plain", **spec}).outcome() == ("PrivilegedDenied", 255)


def test_a_member_that_is_down_keeps_its_jobs_and_takes_no_place_from_others(full, namespace):
    site = full(after="8s", maxJobs=1)
    stuck = site.job()
    stuck.shows(phase="Queued", backend="hpc")
    site.shims.inject(site.slurm.commands, "echo Connection refused >&2; exit 1")
    time.sleep(8)
    assert site.job().result()["backend"] == "pods"
    assert (stuck.status["backend"], stuck.status.get("overflowedFrom")) == ("hpc", None)
    site.shims.mend(site.slurm.commands)
    assert stuck.result()["backend"] == "pods"
