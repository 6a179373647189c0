"""What a namespace has used, from statuses and from the site's ledger."""

import copy
import json
import re

import pytest
from prometheus_client import REGISTRY

from jobferry import clock
from jobferry.jobscript import ledger
from jobferry.server import usage
from tests.rig import kubelet

TWO_CPUS = {"resources": {"cpu": 2, "memory": "1Gi", "gpu": 1}}
SHAPES = pytest.mark.parametrize(
    "more",
    [{}, {"array": {"count": 2}}, {"array": {"count": 2, "pack": {"slots": 2}}}],
    ids=["single", "array", "packed"],
)


@pytest.fixture
def report(world, operator):
    def read(since=0, until=None, **more):
        controller = operator.controller
        query = {"since": str(int(since)), "until": str(int(until or clock.timestamp() + 1)), **more}
        asking = usage.report(controller.jobs._cache, controller.backends, "lab", query)
        return world.timeline.run_until_complete(asking)

    return read


def amounts(answer, *names):
    assert answer["gaps"] == []
    return [round(sum(row["amounts"][name] for row in answer["rows"])) for name in names]


def for_a_while(world, slurm, job, seconds=100):
    job.shows(phase="Running")
    world.sleep(seconds)
    slurm.open_gate()
    return job.result()


def delete(job):
    job.delete()
    job.gone()


def test_retries_earlier_runs_and_deleted_jobs_all_count(world, run, slurm, report):
    def counted():
        labels = {"job_namespace": "lab", "backend": "site"}
        return REGISTRY.get_sample_value("jobferry_cpu_requested_seconds_total", labels) or 0

    before = counted()
    job = run(script="gate; false", retry=[{"limit": 1}], deletionPolicy="Delete", **TWO_CPUS)
    for_a_while(world, slurm, job)
    job.patch({"runId": "2"})
    job.result()
    names = "attempts", "wall", "cpu", "memory", "gpu", "gpuUnmeasured"
    _, wall, *_ = sums = amounts(report(), *names)
    assert 100 <= wall <= 104
    assert (sums, counted() - before) == ([4, wall, 2 * wall, 1024 * wall, wall, wall], 2 * wall)
    delete(job)
    assert ([*slurm.home.glob(".jobferry/jobs/lab/*")], amounts(report(), *names)) == ([], sums)
    assert [row["job"] for row in report(jobs="1")["rows"]] == [job.name]


def test_an_attempt_is_divided_between_periods(world, run, slurm, report):
    job = run(script="gate")
    job.shows(phase="Running")
    world.sleep(1000)
    turn = clock.timestamp()
    assert (report()["rows"], report()["running"]) == ([], 1)
    for_a_while(world, slurm, job, 500)
    delete(job)
    (early,), (late,) = amounts(report(until=turn), "wall"), amounts(report(since=turn), "wall")
    assert (round(early, -1), round(late, -1), report(since=turn + 600, until=turn + 700)["rows"]) == (
        1000,
        500,
        [],
    )


@pytest.mark.parametrize("then", ["deleted", "run again"])
def test_a_crash_before_the_ledger_is_written_loses_nothing(world, operator, run, slurm, report, then):
    job = run(script="true")
    operator.start(dying="after-result")
    world.wait(lambda: not operator.running)
    assert [*slurm.home.glob(".jobferry/usage/*/*")] == []
    if then == "run again":
        job.patch({"runId": "2"})
        operator.start()
        job.result()
        world.sleep(2)
    job.delete()
    operator.start()
    job.gone()
    assert amounts(report(), "attempts") == [1 if then == "deleted" else 2]


@pytest.mark.parametrize("pack", [{}, {"pack": {"slots": 2}}], ids=["plain", "packed"])
def test_an_array_counts_its_tasks_or_its_allocations(world, run, slurm, report, pack):
    job = run(script="true", array={"count": 6, "parallelism": 2, **pack})
    job.result()
    delete(job)
    assert amounts(report(), "attempts") == [len(slurm.jobs)]


def test_tasks_that_a_restored_backup_counts_again_count_once(world, operator, run, slurm, report):
    job = run(script="[ $JOBFERRY_INDEX = 0 ] || gate", array={"count": 4})
    slurm.full = True
    job.shows(phase="Queued")
    backup = copy.deepcopy(world.server.objects)
    slurm.full = False
    job.until(lambda status: status["tasks"]["succeeded"])
    for_a_while(world, slurm, job)
    world.sleep(5)
    before = amounts(report(), "attempts", "wall")
    operator.kill()
    world.server.objects = backup
    operator.start()
    job.result()
    assert (before[0], amounts(report(), "attempts", "wall")) == (4, before)


def test_pods_count_while_their_job_exists_and_a_simulation_never(world, namespace, report):
    namespace.backend({"type": "simulated"}, "dry")
    namespace.job({"backend": "dry", "command": ["true"]}).result(patience=600)
    spec = {
        "image": "localhost/tool",
        "command": ["false"],
        "retry": [{"limit": 2}],
        "resources": {"cpu": "250m"},
    }
    assert namespace.job(spec).result()["attempt"]["footprint"] == {"cpuShare": 0.25}
    world.sleep(1)
    (row,) = report()["rows"]
    assert (row["backend"], row["amounts"]["attempts"]) == ("pod", 3)


def test_what_cannot_be_read_is_said_and_a_long_ledger_comes_in_pages(world, run, slurm, report, monkeypatch):
    monkeypatch.setattr(ledger, "_LINES_PER_PAGE", 2)
    for job in [run(script="true") for _ in range(5)]:
        job.result()
        delete(job)
    assert amounts(report(), "attempts") == [5]
    (file,) = slurm.home.glob(".jobferry/usage/lab/203001")
    file.write_text(f"{file.read_text()}1893456000 18934")
    job = run(script="true")
    job.result()
    delete(job)
    answer = report()
    assert (answer["rows"][0]["amounts"]["attempts"], "1 lines" in answer["gaps"][0]) == (6, True)
    slurm.reachable = False
    assert report()["gaps"] == ["backend site: Connection refused"]


def test_a_ledger_that_cannot_be_written_keeps_no_job_from_going(world, run, slurm, caplog):
    (slurm.home / ".jobferry/usage").write_text("")
    job = run(script="true")
    job.result()
    delete(job)
    assert "Usage could not be added" in caplog.text


@SHAPES
@pytest.mark.parametrize("how", ["cancel", "edit", "delete", "suspend"])
def test_interrupted_work_counts(world, run, slurm, report, more, how):
    job = run(script="gate", **more)
    job.shows(phase="Running")
    world.sleep(100)
    if how == "delete":
        delete(job)
    else:
        job.patch({"cancel": {"cancel": True}, "edit": {"script": "true"}, "suspend": {"suspend": True}}[how])
        world.sleep(20)
        slurm.open_gate()
        world.sleep(20)
        delete(job)
    attempts, wall = amounts(report(), "attempts", "wall")
    assert (attempts, wall >= 100) == (len(slurm.jobs), True)


def test_a_restored_job_that_was_deleted_keeps_its_true_hours(world, operator, run, slurm, report):
    job = run(script="gate", deletionPolicy="Delete")
    job.shows(phase="Running")
    backup = copy.deepcopy(world.server.objects)
    for_a_while(world, slurm, job)
    delete(job)
    before = amounts(report(), "attempts", "wall")
    operator.kill()
    world.sleep(36000)
    slurm.forget_all_jobs()
    world.server.objects = backup
    operator.start()
    assert job.result(patience=3000)["reason"] == "Lost"
    world.sleep(5)
    assert amounts(report(), "attempts", "wall") == before


def test_periods_add_up_after_a_restore(world, operator, run, slurm, report):
    job = run(script="[ $JOBFERRY_INDEX = 0 ] || gate", array={"count": 4})
    slurm.full = True
    job.shows(phase="Queued")
    backup = copy.deepcopy(world.server.objects)
    slurm.full = False
    job.until(lambda status: status["tasks"]["succeeded"])
    for_a_while(world, slurm, job, 1000)
    world.sleep(5)
    turn = clock.timestamp() - 900

    def both():
        return [amounts(report(until=turn), "wall")[0], amounts(report(since=turn), "wall")[0]]

    before = both()
    operator.kill()
    world.server.objects = backup
    operator.start()
    job.result()
    world.sleep(5)
    assert abs(sum(both()) - sum(before)) < 5, (before, both(), amounts(report(), "wall"))


def test_an_upgraded_job_that_is_adopted_counts_once(world, operator, run, slurm, report):
    job = run("old", script="gate")
    for_a_while(world, slurm, job)
    world.sleep(5)
    before = amounts(report(), "attempts", "wall")
    operator.kill()
    for file in slurm.home.glob(".jobferry/usage/*/*"):
        file.unlink()
    (body,) = world.server.all("batchjobs")
    del body["status"]["charges"]
    body["status"]["formatVersion"] = 5
    operator.start()
    world.sleep(5)
    assert amounts(report(), "attempts", "wall") == before
    job.patch(annotations={"jobferry.dev/orphan": "true"})
    delete(job)
    world.sleep(5)
    job = run("old", script="gate")
    job.result()
    world.sleep(5)
    assert "Adopted" in [e.reason for e in job.events()]
    assert amounts(report(), "attempts", "wall") == before


def test_an_edit_of_workroot_keeps_usage(world, run, backend, slurm, report):
    job = run(script="false", retry=[{"limit": 2}])
    job.result()
    world.sleep(5)
    assert amounts(report(), "attempts") == [3]
    backend.patch({"workRoot": str(slurm.home / "other")})
    backend.shows("Ready")
    answer = report()
    assert amounts(answer, "attempts") == [3]


def test_a_full_disk_for_a_while_loses_nothing(world, operator, run, slurm, report):
    (slurm.home / ".jobferry/usage").write_text("")
    job = run(script="true", array={"count": 6, "parallelism": 1})
    job.result(patience=600)
    world.sleep(5)
    (slurm.home / ".jobferry/usage").unlink()
    assert amounts(report(), "attempts") == [6]
    world.sleep(600)
    operator.start()
    world.sleep(5)
    assert amounts(report(), "attempts") == [6]


def test_a_rerun_of_a_pod_leaves_a_closed_period_alone(world, namespace, report, monkeypatch):
    def ends_now():  # The rig's pods otherwise all end at one fixed time.
        now = f"{clock.now():%Y-%m-%dT%H:%M:%SZ}"
        text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", now, json.dumps(kubelet._ENDED))
        monkeypatch.setattr(kubelet, "_ENDED", json.loads(text))

    ends_now()
    job = namespace.job({"image": "localhost/tool", "command": ["true"]})
    job.result()
    world.sleep(10)
    turn = clock.timestamp()
    before = amounts(report(until=turn), "attempts")
    world.sleep(90000)
    ends_now()
    job.patch({"runId": "2"})
    job.result()
    world.sleep(2)
    assert amounts(report(until=turn), "attempts") == before == [1]


def test_a_retry_during_a_backend_edit_counts(world, run, backend, slurm, report):
    job = run(script="false", retry=[{"limit": 3}])
    for n in range(40):
        backend.patch({"pollInterval": f"{5 + n}s"})
        world.sleep(1)
    job.result(patience=900)
    delete(job)
    assert amounts(report(), "attempts") == [4]


def test_a_backend_that_has_gone_is_named_as_a_gap(run, backend, report):
    run(script="true").result()
    backend.delete()
    backend.gone()
    assert ["no longer serves" in gap for gap in report()["gaps"]] == [True]
