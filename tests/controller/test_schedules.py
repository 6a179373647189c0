"""CronBatchJobs. The rig's clock begins at midnight on 1 January 2030."""

import copy
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from jobferry import clock
from jobferry.kube.client import JOBS, ApiError
from jobferry.kube.writer import Writer
from jobferry.schedules import jobs as templates
from jobferry.schedules.reconciler import ScheduleReconciler
from tests.harness.cluster import Job

RAN = "echo $JOBFERRY_SCHEDULED_TIME >>~/ledger"
QUICK, GATED = ({"backend": "site", "script": script} for script in (RAN, f"{RAN}; gate"))


def at(minute):
    return f"2030-01-01T00:{minute:02}:00+00:00"


@pytest.fixture
def until(world):
    """Lets time pass until so many minutes after midnight."""
    return lambda minutes: world.sleep(clock.seconds_until(datetime.fromisoformat(at(0))) + 60 * minutes)


def jobs_of(world):
    return sorted(world.server.all("batchjobs"), key=lambda job: job["metadata"]["name"])


def phases(world):
    return [job["status"]["phase"] for job in jobs_of(world)]


def test_each_tick_makes_a_job_that_sees_its_time_and_old_ones_go(world, namespace, backend, slurm, until):
    template = {"metadata": {"labels": {"app": "night"}}, "spec": QUICK}
    schedule = namespace.schedule(
        {}, jobTemplate=template, timeZone="Asia/Kolkata", successfulJobsHistoryLimit=2
    )
    until(4.5)
    assert slurm.ledger() == [f"2030-01-01T05:{minute}:00+05:30" for minute in range(31, 35)]
    assert [(job["metadata"]["name"], job["metadata"]["labels"], job["spec"]) for job in jobs_of(world)] == [
        (f"nightly-{minute}", {"app": "night", "jobferry.dev/schedule": "nightly"}, QUICK)
        for minute in (31557603, 31557604)
    ]
    status = schedule.status
    assert (status["lastScheduleTime"], status["nextScheduleTime"]) == (
        "2030-01-01T00:04:00Z",
        "2030-01-01T00:05:00Z",
    )
    assert (status["lastSuccessfulTime"], status.get("active")) == (
        jobs_of(world)[1]["status"]["finishTime"],
        None,
    )
    schedule.delete()
    world.wait(lambda: not jobs_of(world))


def test_failures_have_a_limit_of_their_own_and_a_success_that_expires_is_noted(
    world, namespace, backend, until
):
    failing = namespace.schedule({"backend": "site", "command": ["false"]}, "failing")
    brief = namespace.schedule(QUICK | {"ttlSecondsAfterFinished": 0}, "brief")
    until(3.5)
    assert phases(world) == ["Failed"]
    assert ("lastSuccessfulTime" in failing.status, brief.status["lastSuccessfulTime"][11:16]) == (
        False,
        "00:03",
    )


@pytest.mark.parametrize(
    ("policy", "during", "ran"),
    [
        ({"concurrencyPolicy": "Allow"}, ["Running"] * 3, [1, 2, 3]),
        ({"concurrencyPolicy": "Forbid"}, ["Running"], [1, 3]),
        ({"concurrencyPolicy": "Forbid", "startingDeadlineSeconds": 10}, ["Running"], [1]),
        (
            {"concurrencyPolicy": "Replace", "failedJobsHistoryLimit": 5},
            ["Failed", "Failed", "Running"],
            [1, 2, 3],
        ),
    ],
)
def test_a_tick_while_a_job_runs(world, namespace, backend, slurm, until, policy, during, ran):
    schedule = namespace.schedule(GATED, **policy)
    until(3.5)
    assert (phases(world), len(schedule.status["active"])) == (during, during.count("Running"))
    slurm.open_gate()
    until(3.9)
    assert slurm.ledger() == [*map(at, ran)]
    missed = [event for event in schedule.events() if event.reason == "MissedSchedule"]
    assert len(missed) == (2 if "startingDeadlineSeconds" in policy else int(len(ran) < 3))


def test_a_replacement_starts_only_once_the_old_job_has_ended(world, namespace, backend, slurm, until):
    schedule = namespace.schedule(GATED, concurrencyPolicy="Replace")
    until(1.5)
    slurm.inject("scancel", "exit 0")
    until(3.5)
    assert (phases(world), slurm.ledger()) == (["Running", "Suspended"], [at(1)])
    assert "waits for nightly-31557601" in schedule.shows("Replacing")["message"]
    schedule.patch({"suspend": True})
    slurm.inject("scancel", "")
    until(6)
    assert (phases(world), slurm.ledger()) == (["Failed", "Running"], [at(1), at(3)])


def test_after_a_suspension_or_an_outage_only_the_latest_tick_gets_a_job(
    operator, namespace, backend, slurm, until
):
    schedule = namespace.schedule(QUICK, suspend=True)
    until(3.5)
    assert (schedule.shows("Suspended")["status"], schedule.status.get("nextScheduleTime")) == ("True", None)
    schedule.patch({"suspend": False})
    until(3.9)
    operator.kill()
    until(9.5)
    operator.start()
    until(9.9)
    assert slurm.ledger() == [at(3), at(9)]


@pytest.mark.parametrize(
    "edit", [{"schedule": "5 * * * *"}, {"timeZone": "Asia/Kathmandu", "schedule": "50 * * * *"}]
)
def test_an_edit_makes_no_job_for_a_time_that_has_passed(namespace, backend, slurm, until, edit):
    schedule = namespace.schedule(QUICK, schedule="2 * * * *")
    until(10)
    schedule.patch(edit)
    until(12)
    assert (slurm.ledger(), schedule.status["nextScheduleTime"]) == ([at(2)], "2030-01-01T01:05:00Z")


def test_a_bad_schedule_is_said_in_the_status_until_it_is_mended(namespace, backend, slurm, until):
    schedule = namespace.schedule(QUICK, timeZone="Mars/Olympus")
    until(2.5)
    assert "Mars/Olympus" in schedule.shows("InvalidSchedule")["message"]
    assert [(one["type"], one["status"]) for one in schedule.status["conditions"]] == [
        ("Ready", "False"),
        ("Stalled", "True"),
    ]
    schedule.patch({"timeZone": "UTC"})
    until(3.5)
    assert (slurm.ledger(), len(schedule.status["conditions"])) == ([at(3)], 1)


def test_a_job_that_is_refused_is_made_once_that_ends(world, namespace, backend, slurm, until, monkeypatch):
    request = world.server.request

    def with_quota(method, path, body=None):
        if method == "POST" and path.endswith("/batchjobs") and clock.now().minute < 7:
            raise ApiError(403, "exceeded quota: jobs")
        return request(method, path, body)

    monkeypatch.setattr(world.server, "request", with_quota)
    schedule = namespace.schedule(QUICK, schedule="5 * * * *")
    until(6)
    assert "exceeded quota" in schedule.shows("FailedCreate")["message"]
    until(8)
    assert (slurm.ledger(), schedule.shows("Scheduled")["status"]) == ([at(5)], "True")


@pytest.mark.parametrize("step", ["tick", "record", "ungate"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_crash_neither_loses_nor_doubles_a_tick(
    world, operator, namespace, backend, slurm, until, when, step
):
    namespace.schedule(QUICK, successfulJobsHistoryLimit=0, concurrencyPolicy="Forbid")
    operator.start(dying=f"{when}-{step}")
    until(1.2)
    assert not operator.running
    operator.start()
    until(1.9)
    assert (slurm.ledger(), jobs_of(world)) == ([at(1)], [])


def test_two_operators_make_one_job_and_a_late_twin_never_runs(world, namespace, backend, slurm, until):
    schedule = namespace.schedule(QUICK, successfulJobsHistoryLimit=0)
    world.operator()
    until(3.5)
    assert jobs_of(world) == []
    # As from an operator that was frozen just before its request.
    namespace.create("batchjobs", templates.gated(schedule.get(), datetime.fromisoformat(at(3))))
    until(3.9)
    assert (slurm.ledger(), jobs_of(world)) == ([at(1), at(2), at(3)], [])


def test_a_rebuilt_cluster_runs_no_earlier_tick(world, operator, namespace, backend, slurm, until):
    namespace.schedule(QUICK)
    until(2.3)
    operator.kill()
    world.operator(server := world.another_server())
    slurm.backend(rebuilt := world.namespace("lab", server))
    rebuilt.schedule(QUICK)
    until(3.5)
    assert slurm.ledger() == [at(1), at(2), at(3)]


def test_after_a_restore_the_latest_ticks_job_adopts_its_run(
    world, operator, namespace, backend, slurm, until
):
    namespace.schedule(QUICK)
    until(0.5)
    backup = copy.deepcopy(world.server.objects)
    until(2.3)
    operator.kill()
    world.server.objects = backup
    operator.start()
    until(2.9)
    assert Job(namespace, "batchjobs", "nightly-31557602").outcome() == ("Completed", 0)
    assert slurm.ledger()[:2] == [at(1), at(2)]
    assert len(set(slurm.ledger())) == len(slurm.ledger())


@pytest.mark.parametrize("policy", ["Forbid", "Replace"])
def test_a_new_run_of_an_input_runs_no_old_tick_again(world, namespace, run, slurm, until, policy):
    up = run("reference", script="echo v1 >data")
    up.result()
    spec = {
        "backend": "site",
        "script": f"{RAN}; grep -q v1 up/data || gate",
        "inputs": [{"path": "up", "fromJob": "reference"}],
    }
    namespace.schedule(spec, schedule="1-3 * * * *", concurrencyPolicy=policy)
    until(5)
    assert slurm.ledger() == [at(1), at(2), at(3)]
    up.patch({"script": "echo v2 >data"})
    until(7)
    assert (phases(world).count("Running") <= 1, slurm.ledger()) == (True, [at(1), at(2), at(3)])


def test_an_edit_from_replace_to_forbid_makes_no_overlap(world, namespace, backend, slurm, until):
    schedule = namespace.schedule(GATED, concurrencyPolicy="Replace")
    until(1.5)
    slurm.inject("scancel", "exit 0")
    until(2.3)
    assert phases(world) == ["Running", "Suspended"]
    schedule.patch({"concurrencyPolicy": "Forbid"})
    until(2.9)
    assert phases(world).count("Running") == 1


def test_history_keeps_a_job_that_another_still_needs(world, namespace, run, slurm, until):
    spec = {"backend": "site", "script": "echo result >data", "deletionPolicy": "Delete"}
    namespace.schedule(spec, successfulJobsHistoryLimit=1)
    until(1.5)
    run("slow", script="gate")
    reader = run(
        "reader",
        script="cat up/data",
        dependsOn=[{"name": "slow"}],
        inputs=[{"path": "up", "fromJob": "nightly-31557601"}],
    )
    until(2.5)
    slurm.open_gate()
    until(5)
    assert reader.status["phase"] == "Succeeded", (reader.status["reason"], reader.status["message"])
    assert Job(namespace, "batchjobs", "nightly-31557601").get() is None


def test_a_refusal_whose_words_vary_is_tried_every_30_s(world, namespace, backend, until, monkeypatch):
    request, tries = world.server.request, []

    def refusing(method, path, body=None):
        if method == "POST" and path.endswith("/batchjobs") and len(tries) < 300:
            tries.append(clock.monotonic())
            raise ApiError(403, f"admission webhook denied the request (id {len(tries)})")
        return request(method, path, body)

    monkeypatch.setattr(world.server, "request", refusing)
    namespace.schedule(QUICK, schedule="1 * * * *")
    until(2)
    assert len(tries) in (2, 3)


def test_a_job_that_cannot_start_is_named_and_a_strangers_job_is_not_taken_for_a_ticks(namespace, until):
    schedule = namespace.schedule({"backend": "absent", "command": ["true"]})
    namespace.job({"backend": "absent", "command": ["true"]}, "nightly-31557602")
    until(1.5)
    assert "nightly-31557601 cannot start: BackendNotFound" in schedule.shows("Scheduled")["message"]
    until(2.5)
    assert "a job of no schedule is named nightly-31557602" in schedule.shows("FailedCreate")["message"]


class OnlySchedules:
    """Stands in for the controller, so that a year passes without a year of polls."""

    def __init__(self, api, caches, options):
        self._schedules = ScheduleReconciler(api, caches, Writer(api), lambda key: False)

    async def run(self):
        await self._schedules.queue.run(2)


def daily(zone, hour, minute):
    """Each day's first minute at which the clock on the wall has reached that time. It uses no cron."""
    for day in range(366):
        wanted = datetime(2030, 1, 1, hour, minute) + timedelta(days=day)
        moment = wanted.replace(tzinfo=zone).astimezone(UTC) - timedelta(hours=2)
        while moment.astimezone(zone).replace(tzinfo=None) < wanted:
            moment += timedelta(minutes=15)
        yield moment


def test_a_year_in_three_time_zones_with_restarts_makes_each_due_job_once(world):
    # Each time is skipped in spring or repeated in autumn, and Lord Howe's clocks move by half an hour.
    times = {"Europe/Oslo": (2, 30), "America/New_York": (1, 30), "Australia/Lord_Howe": (2, 15)}
    started, chance, namespace = {zone: [] for zone in times}, random.Random(20), world.namespace("lab")

    def run(plural, job, gone):
        if plural == "batchjobs" and not (gone or job["spec"].get("suspend") or "phase" in job["status"]):
            tick = datetime.fromisoformat(job["metadata"]["annotations"]["jobferry.dev/scheduled-time"])
            started[job["spec"]["args"][0]].append(tick)
            status = {
                "phase": "Succeeded",
                "exitCode": 0,
                "observedGeneration": job["metadata"]["generation"],
            }
            world.timeline.call_later(
                1, world.server.request, "PUT", f"{JOBS.path_of(job)}/status", {"status": status}
            )

    world.server.watchers.append(run)
    for zone, (hour, minute) in times.items():
        name, spec = zone.partition("/")[0].lower(), {"command": ["true"], "args": [zone]}
        namespace.schedule(
            spec, name, schedule=f"{minute} {hour} * * *", timeZone=zone, successfulJobsHistoryLimit=0
        )
    operators, began, crashes = [world.operator(make=OnlySchedules) for _ in range(2)], clock.now(), 0
    while clock.now() < datetime(2030, 12, 31, tzinfo=UTC):
        steps = [f"{when}-{step}" for when in ("before", "after") for step in ("tick", "record", "ungate")]
        operators[0].start(dying=chance.choice([None, *steps]))
        operators[1].start() if chance.random() < 0.3 else operators[1].kill()
        world.sleep(chance.uniform(1, 8) * 3600)
        crashes += not operators[0].running
        operators[0].start()
        world.sleep(10)
        if chance.random() < 0.3:
            for operator in operators:
                operator.kill()
            world.sleep(chance.uniform(0, 3) * 3600)
    operators[0].start()
    world.sleep(10)
    assert crashes > 100
    for zone, time in times.items():
        assert started[zone] == [one for one in daily(ZoneInfo(zone), *time) if began < one <= clock.now()]
        assert len(started[zone]) > 360
