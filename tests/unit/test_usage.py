"""What a job has used and where it runs, from the scheduler's words to the advice for next time."""

from dataclasses import replace
from datetime import timedelta

import pytest

from jobferry.api.attempt import Attempt
from jobferry.api.status import JobStatus
from jobferry.backends.scheduler.slurm import rows
from jobferry.backends.scheduler.slurm import usage as sacct
from jobferry.cli.tables import cell
from jobferry.client.description import describe
from jobferry.lifecycle import usage, whereabouts
from jobferry.lifecycle.evidence import Allotment, Observation, Record, Stage
from tests.unit.builders import NOW, PLACE, TOKEN, job

ATTEMPT = Attempt(number=1, token=TOKEN, placement=PLACE, cpus=2, memory="1Gi", time_limit=600)


def ended(seconds, cpu, memory, **more):
    finished = NOW + timedelta(seconds=seconds)
    record = Record(exit_code=0, started=NOW, finished=finished, cpu_seconds=cpu, max_memory=memory * 2**20)
    return Observation(stage=Stage.ENDED, record=record, **more)


def test_usage_sums_times_without_rounding_each_and_keeps_the_largest_peak_and_request():
    total = usage.added(None, ATTEMPT.but(memory="2Gi"), ended(60, 2, 300, step_cpu_seconds=100))
    for _ in range(100):
        total = usage.added(total, ATTEMPT, ended(1, 0.3, 100))
    assert total.but(cpu_milliseconds=None).to_json() == {
        "wallTime": "2m40s",
        "cpuTime": "2m12s",
        "maxMemory": "300Mi",
        "attempts": 101,
        "longestTime": "1m",
        "requested": {"cpus": 2, "memory": "2Gi", "timeLimit": "10m"},
    }


def test_the_steps_of_a_job_are_added_up_without_its_script():
    lines = [
        "7|COMPLETED|1-00:01:03|2|||90|billing=8,cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=2G,node=2|",
        "7.batch|COMPLETED|00:01.500|1|4096000|cpu=00:00:01,mem=4096000|90|cpu=4|",
        "7.0|COMPLETED|1-00:00:00|2|3000K|cpu=1-00:00:00,mem=12000K,vmem=9G,gres/gpuutil=150|80|cpu=8|",
        "7.1|COMPLETED|01:01.500|1|||5|cpu=1|",
        "8_2|RUNNING|00:00:00|2|||3|cpu=2,mem=512M|",
        "9|RUNNING|00:00:00|1|||0||",
        "sacct: error: something",
    ]
    found = {
        job: (one.step_cpu_seconds, one.max_memory, one.is_behind) for job, one in sacct.parse(lines).items()
    }
    assert found == {"7": (86461.5, 6000 * 1024, False), "8_2": (0, None, True), "9": (0, None, False)}
    assert [one.allotment for one in sacct.parse(lines).values()] == [
        Allotment(seconds=90, cpus=8, mebibytes=2048, gpus=2, cpu_seconds=86463, busy_gpus=1.5),
        Allotment(seconds=None, cpus=2, mebibytes=512, gpus=0),
        None,
    ]


def test_accounting_that_has_not_heard_of_a_start_is_behind():
    assert sacct.parse(["9|PENDING|00:00:00|1|||0||"])["9"].is_behind


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("n[08-10,12],gpu-1.hpc", ["n08", "n09", "n10", "n12", "gpu-1.hpc"]),
        ("r[1-2]n[1-2]", ["r1n1", "r1n2", "r2n1", "r2n2"]),
        ("a,a,b", ["a", "b"]),
        ("n[1-999999999]", [f"n{number}" for number in range(1, 101)]),
        ("", None),
    ],
)
def test_nodes_are_named_one_by_one(text, nodes):
    assert whereabouts.with_nodes(JobStatus(), Observation(stage=Stage.RUNNING, node=text)).nodes == nodes


def test_only_a_waiting_jobs_start_time_is_an_estimate():
    def estimate(state, start):
        (entry,) = rows.queued(f"7|a|{state}|0:0||Resources|{start}|/r/{TOKEN}|")
        assert (entry.token, entry.observation.is_garbled, "|" in entry.observation.detail) == (
            TOKEN,
            False,
            False,
        )
        return entry.observation.estimated_start

    stamp = int(NOW.timestamp())
    assert [estimate("PENDING", stamp), estimate("PENDING", "N/A"), estimate("RUNNING", stamp)] == [
        NOW,
        None,
        None,
    ]


def test_an_estimate_that_drifts_for_a_week_is_written_a_few_times():
    shown = [None]
    for minutes in range(7 * 24 * 60):
        given = NOW + timedelta(minutes=minutes + 30) if minutes % 7 else None
        shown.append(whereabouts.estimate(shown[-1], given, NOW))
    assert 5 < len(set(shown)) < 30


@pytest.mark.parametrize(
    ("reason", "used", "advice"),
    [
        ("Completed", {"wallTime": "40m", "cpuTime": "76m", "maxMemory": "3Gi"}, ["3", "3840Mi", None]),
        ("Completed", {"wallTime": "58m", "cpuTime": "7h", "maxMemory": "15Gi"}, [None, "19Gi", "1h30m"]),
        ("Completed", {"wallTime": "2s", "cpuTime": "0s"}, [None, None, "5m"]),
        ("OOMKilled", {"wallTime": "1m", "cpuTime": "1m", "maxMemory": "16Gi"}, [None, "32Gi", None]),
        ("DeadlineExceeded", {"wallTime": "1h", "maxMemory": "1Gi"}, [None, None, "2h"]),
        ("Error", {"wallTime": "1m", "cpuTime": "1m", "maxMemory": "1Gi"}, [None, None, None]),
    ],
)
def test_advice_follows_from_a_whole_run_or_from_what_ran_out(reason, used, advice):
    requested = {"cpus": 8, "memory": "16Gi", "timeLimit": "1h"}
    status = {"phase": "Succeeded" if reason == "Completed" else "Failed", "reason": reason}
    found = describe(
        job().but(status=JobStatus.model_validate(status | {"usage": used | {"requested": requested}}))
    )
    assert [use.advice for use in (found.cpus, found.memory, found.time)] == advice


@pytest.mark.parametrize("reason", ["Completed", "OOMKilled"])
def test_the_usage_of_allocations_gives_no_advice_for_a_packed_task(reason):
    requested = {"cpus": 8, "memory": "16Gi", "timeLimit": "1h"}
    usage = {"wallTime": "10m", "cpuTime": "10m", "maxMemory": "1Gi", "requested": requested}
    status = {"phase": "Succeeded" if reason == "Completed" else "Failed", "reason": reason, "usage": usage}
    placement = {"kind": "BatchBackend", "name": "site", "site": "slurm://site"}
    array = {"id": TOKEN, "total": 1, "remaining": "", "placement": placement}
    plain, packed = (
        describe(
            job().but(status=JobStatus.model_validate(status | {"array": array | {"packed": is_packed}}))
        )
        for is_packed in (False, True)
    )
    assert plain.memory.advice
    assert [use.advice for use in (packed.cpus, packed.memory, packed.time)] == [None] * 3


def test_what_a_scheduler_has_counted_on_all_nodes_outranks_the_record():
    assert usage.added(None, ATTEMPT, replace(ended(9, 1, 1), cpu_seconds=18)).cpu_time == "18s"


def test_a_cell_is_text_or_a_number_for_a_spreadsheet():
    cells = ["=1+1", " @a", "-x", "\tb", "-1.5e-3", "+7", "a=b", None]
    assert [*map(cell, cells)] == ["'=1+1", "' @a", "'-x", "'\tb", "-1.5e-3", "+7", "a=b", ""]
