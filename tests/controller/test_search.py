"""A job finds its run where no submission looks: across its pool, while it waits, and from format 1."""

import pytest

from jobferry.backends.contract import INSPECTION_INTERVAL
from jobferry.lifecycle.adoption import LOOK_AGAIN
from tests.controller.test_adoption import ADOPT, GITOPS, LEASE, ONE_OR_MANY, RAN, Cluster, entries, orphan

POOLED = {"backend": "pool", "script": RAN}


class Pooled(Cluster):
    """A cluster with a pool of the backends site and spare."""

    def __init__(self, world, slurm, spare, members=("site", "spare")):
        self.server = world.another_server()
        self.operator = world.operator(self.server)
        self.namespace = world.namespace("lab", self.server)
        self.backends = [
            self.namespace.backend(slurm.spec, "site"),
            self.namespace.backend(spare.spec, "spare"),
        ]
        pool = {"members": list(members), "overflowAfter": "1m"}
        self.namespace.backend({"type": "pool", "pool": pool}, "pool")


@pytest.fixture
def spare(world):
    return world.slurm("spare")


@pytest.fixture
def overflowed(world, slurm, spare):
    """Runs a job on the second member, and loses its cluster."""

    def run(spec, after=LEASE):
        slurm.full, old = True, Pooled(world, slurm, spare)
        assert old.apply(spec).result()["backend"] == "spare"
        old.operator.kill()
        slurm.full = False
        world.sleep(after)

    return run


@ONE_OR_MANY
@pytest.mark.parametrize("members", [("site", "spare"), ("spare", "site")])
def test_a_run_on_another_member_is_adopted(world, slurm, spare, overflowed, more, members):
    overflowed(POOLED | more)
    job = Pooled(world, slurm, spare, members).apply(POOLED | more)
    assert (job.outcome(), job.status["backend"]) == (("Completed", 0), "spare")
    assert (slurm.ledger(), len(spare.ledger())) == ([], 1)


def test_a_run_on_another_member_holds_the_job_while_its_cluster_may_live(world, slurm, spare, overflowed):
    overflowed(POOLED, after=0)
    job = Pooled(world, slurm, spare).apply(POOLED)
    job.shows(reason="Held")
    world.sleep(LEASE + LOOK_AGAIN)
    assert (job.outcome(), slurm.ledger(), spare.ledger()) == (("Completed", 0), [], ["ran"])


@pytest.mark.parametrize("end", ["it comes back", "an annotation"])
def test_a_job_from_git_waits_for_a_member_that_cannot_be_asked(world, slurm, spare, overflowed, end):
    overflowed(POOLED)
    spare.reachable = False
    job = Pooled(world, slurm, spare).apply(POOLED, **GITOPS)
    world.sleep(2 * 86400 if end == "it comes back" else 60)
    assert "spare is not ready" in job.shows(reason="Held")["message"]
    if end == "it comes back":
        spare.reachable = True
    else:
        job.patch(annotations={ADOPT: "none"})
    assert (job.outcome(), len(slurm.ledger())) == (("Completed", 0), end == "an annotation")


def test_a_member_that_has_gone_down_holds_only_the_jobs_that_it_knows(world, slurm, spare):
    cluster = Pooled(world, slurm, spare)
    first = cluster.apply(POOLED)
    first.result()
    orphan(first)
    slurm.reachable = False
    world.sleep(INSPECTION_INTERVAL)
    assert cluster.apply(POOLED, "other", **GITOPS).result()["backend"] == "spare"
    again = cluster.apply(POOLED)
    again.shows(reason="Held")
    slurm.reachable = True
    assert (again.result()["backend"], slurm.ledger(), spare.ledger()) == ("site", ["ran"], ["ran"])


def test_a_job_that_no_member_knows_costs_the_others_no_session(world, slurm, spare, monkeypatch):
    cluster, sessions = Pooled(world, slurm, spare), []
    for backend in cluster.backends:
        backend.shows("Ready")
    world.sleep(1)
    monkeypatch.setattr(spare, "sh", lambda *session: sessions.append(session))
    assert (cluster.apply(POOLED).outcome(), sessions) == (("Completed", 0), [])


@ONE_OR_MANY
@pytest.mark.parametrize("control", [{"suspend": True}, {"cancel": True}, {"dependsOn": [{"name": "gone"}]}])
def test_a_job_that_submits_nothing_gets_its_result_back(world, slurm, more, control):
    old = Cluster(world, slurm)
    old.apply({"script": RAN, **more}).result()
    old.operator.kill()
    job = Cluster(world, slurm).apply({"script": RAN, **more, **control})
    world.sleep(LEASE + LOOK_AGAIN)
    assert (job.outcome(), len(slurm.ledger())) == (("Completed", 0), 1)


def test_a_cancel_in_git_ends_the_run_of_the_lost_cluster(world, slurm):
    old = Cluster(world, slurm)
    running = old.apply({"script": "gate"}).shows(phase="Running")
    old.operator.kill()
    world.sleep(LEASE)
    job = Cluster(world, slurm).apply({"script": "gate", "cancel": True})
    job.until(lambda status: status.get("nativeId") == running["nativeId"] and "exitCode" in status)
    assert (job.status["reason"], slurm.is_live(running)) == ("Cancelled", False)


def test_a_pipeline_that_has_expired_comes_back(world, slurm):
    specs = {"up": {}, "down": {"inputs": [{"path": "in", "fromJob": "up"}]}}

    def sync(cluster):
        common = {"script": RAN, "ttlSecondsAfterFinished": 0}
        return [cluster.apply(common | spec, name, **GITOPS) for name, spec in specs.items()]

    old = Cluster(world, slurm)
    for job in sync(old):
        job.until(lambda status: status.get("expired") and "leftovers" not in status)
    old.operator.kill()
    world.sleep(LEASE)
    assert [job.outcome() for job in sync(Cluster(world, slurm))] == [("Completed", 0)] * 2
    assert len(slurm.ledger()) == 2


def upgraded(world, slurm, spec, until, **metadata):
    """A job as format 1 stored it, with no lineage and no entry, under an operator that has just started."""
    cluster = Cluster(world, slurm)
    job = cluster.apply(spec, **metadata)
    status = job.until(until)
    cluster.operator.kill()
    del status["lineage"], status["formatVersion"]
    cluster.namespace.call("patch", "batchjobs", "job/status", {"status": status})
    for entry in entries(slurm):
        entry.unlink()
        entry.parent.rmdir()
    cluster.operator.start()
    world.sleep(5)
    assert "lineage" not in job.status
    return cluster, job


@ONE_OR_MANY
@pytest.mark.parametrize("state", ["Running", "Succeeded", "expired"])
def test_a_run_of_format_1_is_adopted(world, slurm, more, state):
    spec = {
        "script": f"{RAN}; gate",
        **more,
        **({"ttlSecondsAfterFinished": 0} if state == "expired" else {}),
    }
    if state != "Running":
        slurm.open_gate()

    def reached(status):
        return status["phase"] == state or (status.get(state) and "leftovers" not in status)

    old, _ = upgraded(world, slurm, spec, reached, **GITOPS)
    old.operator.kill()
    world.sleep(LEASE)
    slurm.open_gate()
    new = Cluster(world, slurm)
    job = new.apply(spec, **GITOPS)
    assert (job.outcome(), len(slurm.ledger())) == (("Completed", 0), 1)
    job.patch({"runId": "2"})
    assert (job.result()["run"], len(slurm.ledger())) == (2, 2)
    world.sleep(5)
    job.delete()
    job.gone()
    assert entries(slurm) == []


@pytest.mark.parametrize("then", ["edited", "deleted", "expired and deleted", "its status is lost"])
def test_a_job_of_format_1_goes_on_with_its_entry(world, slurm, then):
    cluster, job = upgraded(world, slurm, {"script": RAN}, lambda status: "exitCode" in status, **GITOPS)
    if then == "edited":
        job.patch({"runId": "2"})
    elif then == "its status is lost":
        cluster.namespace.call("patch", "batchjobs", "job/status", {"status": {"observedGeneration": -1}})
    else:
        if then != "deleted":
            job.patch({"ttlSecondsAfterFinished": 0})
            job.until(lambda status: status.get("expired") and "leftovers" not in status)
            assert len(entries(slurm)) == 1
        job.delete()
        job.gone()
        job = cluster.apply({"script": RAN})
    job.result()
    adopted = "Adopted" in [event.reason for event in job.events()]
    assert (len(slurm.ledger()), adopted) == ((1, True) if then == "its status is lost" else (2, False))


@pytest.mark.parametrize("wait", [{"suspend": True}, {"dependsOn": [{"name": "first"}]}])
def test_a_job_that_waits_adopts_nothing_while_a_member_cannot_be_asked(
    world, slurm, spare, overflowed, wait
):
    overflowed(POOLED)
    spare.reachable = False
    job = Pooled(world, slurm, spare).apply(POOLED | wait, **GITOPS)
    world.sleep(30)
    job.patch({"suspend": None, "dependsOn": None})
    job.shows(reason="Held")
    spare.reachable = True
    assert (job.outcome(), slurm.ledger(), spare.ledger()) == (("Completed", 0), [], ["ran"])


def test_a_run_that_another_cluster_began_since_the_last_inspection_is_found(world, slurm, spare):
    old = Pooled(world, slurm, spare, ("spare", "site"))
    world.sleep(1)
    new = Pooled(world, slurm, spare)
    world.sleep(5)
    old.apply(POOLED).result()
    old.operator.kill()
    world.sleep(100)
    job = new.apply(POOLED)
    world.sleep(LEASE + LOOK_AGAIN)
    assert (job.outcome(), slurm.ledger(), spare.ledger()) == (("Completed", 0), [], ["ran"])


def test_a_reader_adopts_no_result_while_its_edited_source_waits(world, slurm):
    down = {"script": "cat in/v >>~/ledger", "inputs": [{"path": "in", "fromJob": "up"}]}
    old = Cluster(world, slurm)
    old.apply({"script": "echo 1 >v"}, "up")
    old.apply(down, "down").result()
    old.operator.kill()
    world.sleep(LEASE)
    new = Cluster(world, slurm)
    up, job = new.apply({"script": "echo 2 >v", "suspend": True}, "up"), new.apply(down, "down")
    world.sleep(60)
    assert job.status["reason"] == "WaitingForDependency"
    up.patch({"suspend": False})
    assert (job.outcome(), slurm.ledger()) == (("Completed", 0), ["1", "2"])


@ONE_OR_MANY
def test_a_source_that_comes_back_cancelled_repeats_no_reader_and_keeps_its_times(world, slurm, more):
    cluster = Cluster(world, slurm)
    up = cluster.apply({"script": "true", **more}, "up")
    down = cluster.apply({"script": RAN, "inputs": [{"path": "in", "fromJob": "up"}]}, "down")
    before = down.result()
    orphan(up)
    world.sleep(60)
    up = cluster.apply({"script": "true", "cancel": True, **more}, "up")
    world.sleep(60)
    assert (up.outcome(), down.status, slurm.ledger()) == (("Completed", 0), before, ["ran"])
    assert up.status["startTime"] <= up.status["finishTime"] <= before["submitTime"]


def test_cancelled_jobs_expire_only_after_their_search_and_share_its_sessions(world, slurm, monkeypatch):
    old, spec = Cluster(world, slurm), {"script": "gate", "ttlSecondsAfterFinished": 0}
    running = [old.apply(spec, name, **GITOPS).shows(phase="Running") for name in "abc"]
    old.apply({"script": "true"}, "other-work").result()
    old.operator.kill()
    new, jobs = Cluster(world, slurm), []
    for name in ("a", "b", "c", "other-work"):
        jobs.append(new.apply(spec | {"cancel": True}, name, **GITOPS))
        world.sleep(7)
    assert ["expired" in job.status for job in jobs] == [False, False, False, True]
    assert "AdoptionWaits" in [event.reason for event in jobs[0].events()]
    looks, sh = [], slurm.sh
    monkeypatch.setattr(
        slurm, "sh", lambda *words: looks.append(b"jf_must_exist=1\n" in words[1]) or sh(*words)
    )
    world.sleep(2 * LOOK_AGAIN)
    assert sum(looks) == 2
    world.sleep(LEASE)
    assert [slurm.is_live(status) for status in running] == [False] * 3


def test_a_job_that_has_expired_on_two_members_runs_once_it_is_deleted_and_made_again(world, slurm, spare):
    cluster, spec = Pooled(world, slurm, spare), POOLED | {"ttlSecondsAfterFinished": 0}
    job = cluster.apply(spec, **GITOPS)
    job.until(lambda status: status.get("expired") and "leftovers" not in status)
    slurm.reachable = False
    world.sleep(INSPECTION_INTERVAL)
    job.patch({"runId": "2"})
    job.result()
    slurm.reachable = True
    job.until(lambda status: status.get("expiries") == 2 and "leftovers" not in status)
    assert (len(entries(slurm)), len(entries(spare))) == (0, 1)
    job.delete()
    job.gone()
    assert (cluster.apply(POOLED).outcome(), len(slurm.ledger() + spare.ledger())) == (("Completed", 0), 3)


def test_a_job_does_not_overflow_from_the_member_that_has_its_run(world, slurm, spare):
    cluster = Pooled(world, slurm, spare)
    first = cluster.apply(POOLED)
    first.result()
    orphan(first)
    # Its submission, which would have looked, is stuck behind another.
    slurm.submit_time = 100
    cluster.apply({"script": "true"}, "slow").shows(reason="Submitting")
    world.sleep(1)
    job = cluster.apply(POOLED)
    world.sleep(300)
    assert (job.outcome(), slurm.ledger(), spare.ledger()) == (("Completed", 0), ["ran"], [])
