"""Pools: the choice of a member, and overflow from one to the next."""

import re
from collections import Counter

import pytest

TRUE = {"command": ["true"]}


def pool(namespace, *members, name="pool", **settings):
    return namespace.backend({"type": "pool", "pool": {"members": list(members), **settings}}, name)


def simulated(namespace, name, **spec):
    backend = namespace.backend({"type": "simulated", **spec}, name)
    backend.shows("Ready")
    return backend


@pytest.fixture
def spare(world):
    return world.slurm("spare")


@pytest.fixture
def overflowing(namespace, slurm, spare):
    """Makes jobs for a pool of `slurm`, which is full, and `spare`."""
    slurm.full = True
    slurm.backend(namespace, "hpc")
    spare.backend(namespace, "spare", maxJobs=3)
    pool(namespace, "hpc", "spare", overflowAfter="1m").shows("Ready")
    script = "echo $JOBFERRY_NAME$JOBFERRY_INDEX >>~/ledger"
    return lambda name, **spec: namespace.job({"backend": "pool", "script": script, **spec}, name)


def test_jobs_overflow_when_it_is_due_and_run_once(world, overflowing, slurm, spare):
    jobs = overflowing("single"), overflowing("array", array={"count": 2})
    world.sleep(55)
    assert [job.status["backend"] for job in jobs] == ["hpc"] * 2
    for job in jobs:
        assert job.outcome() == ("Completed", 0)
        assert (job.status["backend"], job.status["overflowedFrom"]) == ("spare", ["hpc"])
    assert (slurm.ledger(), sorted(spare.ledger())) == ([], ["array0", "array1", "single"])
    assert [job.state for job in slurm.jobs.values()] == ["CANCELLED"] * 3


def test_a_job_that_starts_just_after_it_was_given_up_runs_only_on_the_next_member(
    world, overflowing, slurm, spare
):
    slurm.inject("scancel", "exit 0")
    job = overflowing("late")
    queued = job.shows(phase="Queued", backend="hpc")
    world.wait(lambda: slurm.calls("scancel"))
    slurm.start(queued)
    assert job.outcome() == ("Completed", 0)
    assert (slurm.jobs[queued["nativeId"]].code, slurm.ledger(), spare.ledger()) == ("255:0", [], ["late"])


def test_a_job_that_starts_just_after_the_move_was_decided_stays(world, operator, overflowing, slurm, spare):
    operator.start(dying="after-overflow")
    job = overflowing("early")
    world.wait(lambda: not operator.running)
    assert job.status["overflowedFrom"] == ["hpc"]
    slurm.start(job.status)
    operator.start()
    assert job.outcome() == ("Completed", 0)
    assert (job.status["backend"], job.status.get("overflowedFrom")) == ("hpc", None)
    assert (slurm.ledger(), spare.ledger()) == (["early"], [])


def test_each_command_runs_once_when_the_first_member_frees_up_in_the_middle_of_the_moves(
    world, namespace, overflowing, slurm, spare
):
    jobs = []
    for number in range(8):
        jobs.append(overflowing(f"job-{number}"))
        world.sleep(0.7)
    world.wait(lambda: slurm.calls("scancel"))
    slurm.full = False
    assert {job.outcome() for job in jobs} == {("Completed", 0)}
    for member, site in (("hpc", slurm), ("spare", spare)):
        assert sorted(site.ledger()) == [job.name for job in jobs if job.status["backend"] == member] != []


def test_a_member_that_is_down_keeps_its_jobs_and_takes_no_place_from_others(
    world, overflowing, slurm, spare
):
    stuck = [overflowing(f"stuck-{number}") for number in range(3)]
    for job in stuck:
        job.shows(phase="Queued", backend="hpc")
    slurm.reachable = False
    world.sleep(120)
    assert overflowing("new").result()["backend"] == "spare"
    assert {(job.status["backend"], "overflowedFrom" in job.status) for job in stuck} == {("hpc", False)}
    slurm.reachable = True
    assert {job.result()["backend"] for job in stuck} == {"spare"}


def test_no_more_jobs_leave_a_queue_than_the_next_member_has_room_for(world, namespace):
    simulated(namespace, "busy", simulated={"queueTime": "1h"})
    simulated(namespace, "small", maxJobs=2, simulated={"runTime": "1h"})
    pool(namespace, "busy", "small", overflowAfter="1m").shows("Ready")
    jobs = [namespace.job({"backend": "pool", **TRUE}) for _ in range(6)]

    def places():
        world.sleep(120)
        return Counter(
            (one["backend"], one["phase"], "overflowedFrom" in one) for one in namespace.statuses()
        )

    queued, moved = ("busy", "Queued", False), ("small", "Running", True)
    assert places() == {queued: 4, moved: 2}
    next(job for job in jobs if job.status["backend"] == "small").patch({"cancel": True})
    assert places() == {queued: 3, moved: 2, ("small", "Failed", True): 1}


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


def test_a_member_that_is_not_ready_is_passed_over_and_a_retry_may_land_on_it(namespace, slurm, spare):
    slurm.reachable = False
    namespace.backend(slurm.spec, "hpc").shows("Unreachable")
    spare.backend(namespace, "spare")
    pool(namespace, "hpc", "spare").shows("Ready")
    retry = [{"limit": 1, "backoff": "1m"}]
    job = namespace.job({"backend": "pool", "script": f"[ ~ = {slurm.home} ]", "retry": retry})
    job.shows(reason="RetryBackoff", backend="spare")
    slurm.reachable = True
    assert (job.outcome(), job.status["backend"]) == (("Completed", 0), "hpc")


def test_a_pool_says_what_is_wrong_with_its_members(namespace, slurm):
    simulated(namespace, "good")
    namespace.backend({"type": "pod"}, "real")
    slurm.reachable = False
    namespace.backend(slurm.spec, "broken")
    pool(namespace, "good", name="other").shows("Ready")
    for name, members, reason, words in (
        ("narcissus", ["narcissus", "good"], "InvalidSpec", "narcissus is the pool itself"),
        ("nested", ["other"], "InvalidSpec", "other is another pool"),
        ("mixed", ["real", "good"], "InvalidSpec", "good is simulated"),
        ("partial", ["absent", "good"], "MemberNotFound", "good is simulated"),
        ("down", ["broken"], "NoMemberReady", "broken: Unreachable"),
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


def test_a_pool_grants_nothing_that_its_members_do_not(namespace):
    theirs = namespace.cluster_backend({"type": "pod", "allowPrivileged": True, "namespaceSelector": None})
    namespace.backend({"type": "pod"}, "own").shows("Ready")
    theirs.shows("Ready")
    shared = namespace.cluster_backend({"type": "pool", "pool": {"members": [theirs.name]}})
    shared.shows("Ready")
    pool(namespace, theirs.name, name="sneaky").shows("MemberNotFound")
    pool(namespace, "own", name="plain").shows("Ready")
    spec = {**TRUE, "image": "lab", "privileged": True}
    for name in (shared.name, "sneaky"):
        job = namespace.job({"backend": name, **spec})
        assert "leaves out" in job.shows(reason="BackendNotReady")["message"]
    assert namespace.job({"backend": "plain", **spec}).outcome() == ("PrivilegedDenied", 255)
