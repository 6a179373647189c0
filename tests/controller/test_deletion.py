"""Deleting and expiring jobs and backends."""

import asyncio
import gc
import shutil
from pathlib import Path

import pytest

from jobferry.backends.contract import INSPECTION_INTERVAL
from jobferry.controller.backend.usage import find_user
from jobferry.kube.cache import Cache
from jobferry.kube.client import JOBS, ApiError

RAN = {"command": ["echo", "ran"], "deletionPolicy": "Delete"}
GATED = {"script": "gate", "deletionPolicy": "Delete"}
ORPHAN = {"jobferry.dev/orphan": "true"}


def folder_of(status):
    return Path(status["attempt"]["placement"]["folder"])


def test_deletion_removes_jobferrys_folder_and_leaves_the_users(run, slurm):
    job = run(command=["touch", "result"], workingDir=str(slurm.home), deletionPolicy="Delete")
    folder = folder_of(job.result())
    assert folder.exists()
    job.delete()
    job.gone()
    assert (folder.exists(), (slurm.home / "result").exists()) == (False, True)


def test_an_orphaned_job_goes_on(world, run, slurm):
    job = run(**GATED)
    running = job.shows(phase="Running")
    job.patch(annotations=ORPHAN)
    job.delete()
    job.gone()
    world.sleep(120)
    assert (slurm.is_live(running), folder_of(running).exists()) == (True, True)


def test_a_job_that_is_orphaned_while_its_deletion_waits_keeps_its_folder(world, backend, run, slurm):
    job = run(**RAN)
    folder, slurm.reachable = folder_of(job.result()), False
    job.delete()
    world.wait(lambda: "DeletionWaits" in [event.reason for event in job.events()])
    job.patch(annotations=ORPHAN)
    job.gone()
    slurm.reachable = True
    backend.shows("Ready")
    world.sleep(120)
    assert folder.exists()


def test_the_old_worker_of_an_edited_backend_removes_no_orphans_folder(world, backend, run, slurm):
    job = run(**RAN)
    folder, slurm.submit_time = folder_of(job.result()), 3600
    run(**RAN).shows(reason="Submitting")
    world.sleep(1)
    slurm.reachable = False
    job.delete()
    world.wait(lambda: "DeletionWaits" in [event.reason for event in job.events()])
    backend.patch({"maxJobs": 5})
    world.sleep(1)
    job.patch(annotations=ORPHAN)
    job.gone()
    slurm.reachable = True
    world.sleep(70)
    assert folder.exists()


def test_a_404_that_does_not_name_the_job_is_not_taken_for_its_deletion(world, run, monkeypatch):
    answer, strays = world.server.request, [ApiError(404, "404 page not found")]

    def request(method, path, body=None):
        if strays and path.endswith("/victim/status"):
            raise strays.pop()
        return answer(method, path, body)

    monkeypatch.setattr(world.server, "request", request)
    assert (run("victim", **RAN).outcome(), strays) == (("Completed", 0), [])


def test_a_deletion_that_waits_goes_on_once_the_backend_is_mended_by_an_edit(world, backend, run, slurm):
    job = run(**RAN)
    folder = folder_of(job.result())
    backend.patch({"setup": "false"})
    backend.shows("SetupFailed")
    job.delete()
    world.sleep(60)
    assert [event.reason for event in job.events()].count("DeletionWaits") == 1
    backend.patch({"setup": None})
    job.gone()
    assert not folder.exists()


def test_a_time_to_live_deletes_a_job_once_nothing_needs_it(world, run):
    later = run(**RAN, dependsOn=[{"name": "brief"}], suspend=True)
    job = run("brief", **RAN, ttlSecondsAfterFinished=60)
    folder = folder_of(job.result())
    world.sleep(120)
    assert folder.exists()
    later.patch({"suspend": False})
    assert later.outcome() == ("Completed", 0)
    job.gone()
    assert not folder.exists()


def test_a_deleted_backend_stays_for_as_long_as_a_job_needs_it(world, backend, run, slurm):
    job = run(**GATED)
    running = job.shows(phase="Running")
    backend.delete()
    world.sleep(60)
    assert backend.get()
    job.delete()
    job.gone()
    backend.gone()
    assert (slurm.is_live(running), folder_of(running).exists()) == (False, False)


def test_the_search_for_a_deleted_backends_users_lets_other_work_in():
    jobs, turns = Cache(JOBS), []
    for number in range(1000):
        jobs.put({"metadata": {"namespace": "lab", "name": f"job-{number}", "resourceVersion": "1"}})

    async def story():
        search = asyncio.create_task(find_user(jobs, ("lab", "site"), None))
        while not search.done():
            turns.append(await asyncio.sleep(0))
        return search.result()

    assert (asyncio.run(story()), len(turns)) == (None, 11)


def mentions(name, root):
    """The containers that `root` leads to, and that hold this text."""
    seen, frontier, found = set(), [root], []
    while frontier:
        one = frontier.pop()
        # A cache notes its latest removals, up to a fixed number.
        own = type(one).__module__.startswith(("jobferry", "collections")) and not isinstance(one, Cache)
        if id(one) in seen or not (own or isinstance(one, dict | list | tuple | set)):
            continue
        seen.add(id(one))
        parts = [*gc.get_referents(one), *(one if isinstance(one, dict) else ())]
        found += [one] if any(isinstance(part, str) and name in part for part in parts) else []
        frontier += parts
    return found


@pytest.mark.parametrize("by_force", [False, True], ids=["deleted", "finalizer removed"])
def test_nothing_of_a_deleted_job_stays_in_memory(world, operator, namespace, slurm, by_force):
    slurm.backend(namespace, maxJobs=3)
    specs = {
        "finished": {**RAN, "ttlSecondsAfterFinished": 10**6},
        "array": {**GATED, "array": {"count": 2}},
        "queued": {**RAN, "nativeArgs": ["--hold"], "queueTimeout": "5d"},
        "throttled": RAN,
        "cycle": {**RAN, "dependsOn": [{"name": "doomed-cycle"}]},
        "lacking": {**RAN, "envFrom": [{"secretRef": {"name": "absent"}}]},
    }
    jobs = []
    for name, spec in specs.items():
        jobs.append(slurm.job(namespace, f"doomed-{name}", **spec))
        world.sleep(10)
    assert mentions("doomed", operator.controller)
    for job in jobs:
        job.delete()
        if by_force:
            job.patch(finalizers=None)
    for job in jobs:
        job.gone()
    # The driver keeps the latest listing, and the names that the journal had at the last two inspections.
    slurm.forget_all_jobs()
    if by_force:
        shutil.rmtree(slurm.home / ".jobferry/runs")
    world.sleep(2 * INSPECTION_INTERVAL)
    assert mentions("doomed", operator.controller) == []
