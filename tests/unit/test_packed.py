"""The worker of a packed array by itself, under each shell, and the parsers of what it leaves."""

import os
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.api import indexes
from jobferry.api.token import Token
from jobferry.backends.contract import Handle, Launch
from jobferry.backends.scheduler import packs
from jobferry.backends.scheduler.slurm import Slurm
from jobferry.jobscript import attempt_index
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.jobscript.pack import files, records
from jobferry.plan.builder import make_plan
from tests.harness.waiting import eventually
from tests.unit.builders import backend_spec, job

BATCH, ALLOCATIONS = Token("jfaaaaaaaaaaaa"), Token("jfbbbbbbbbbbbb")


class Pack:
    """One batch in a queue, and workers for it."""

    def __init__(self, root, shell, script, count, **spec):
        self.root, self._shell, self._job = root, shell, JobFolder(f"{root}/jobs/lab/sweep-1")
        spec = job(command=["sh", "-c", script], array={"count": count, "pack": {}}, **spec)
        self._plan, self.folder = (
            make_plan(spec, backend_spec(), Slurm.capabilities),
            root / f"jobs/lab/sweep-1/{BATCH}",
        )
        handle = Handle(token=BATCH, namespace="lab", name="sweep", pack="q", tasks=indexes.below(count))
        launch, folder = Launch(handle=handle, plan=self._plan), AttemptFolder(self._job, BATCH)
        for name in (f"{BATCH}/claims", "queue-q", "run-1"):
            (self.folder.parent / name).mkdir(parents=True)
        for name, text in packs.batch_submission(Slurm(backend_spec()), launch, folder, None).files.items():
            (self.folder / name).write_text(text)
        (self.folder.parent / f"queue-q/0.{BATCH}").touch()

    def start(self, number=0, slots=1, seconds=3600):
        folder, scratch = AttemptFolder(self._job, ALLOCATIONS.task(number)), self.root / f"scratch{number}"
        scratch.mkdir()
        plan = replace(self._plan, time_limit=seconds)
        (scratch / "worker").write_text(
            files.worker(plan, slots, "q", folder, hints=str(self.root), plain_id="7")
        )
        env = {
            "PATH": os.defpath,
            "HOME": str(self.root),
            "JOBFERRY_SCRATCH": str(scratch),
            "JOBFERRY_PACK_LINGER": "0",
        }
        line = f'read -r up _ </proc/uptime; exec {self._shell} "$0" jf_work_off {scratch} {number} $up'
        return subprocess.Popen(["sh", "-c", line, scratch / "worker"], env=env)

    def records(self, number=0):
        path = self.folder / f"records.{ALLOCATIONS}.{number}"
        return records.parse(path.read_text() if path.exists() else "", "")

    def ledger(self):
        return sorted(map(int, (self.root / "ledger").read_text().split()))


@pytest.fixture(params=["dash", "bash"])
def pack(request, tmp_path):
    return lambda *words, **spec: Pack(tmp_path, request.param, *words, **spec)


def test_racing_workers_start_each_task_once_and_leave_nothing(pack):
    batch = pack('echo "$JOBFERRY_INDEX" >>~/ledger', 300)
    assert [worker.wait() for worker in [batch.start(number, slots=4) for number in range(3)]] == [0, 0, 0]
    assert batch.ledger() == [*range(300)]
    assert sum(batch.records(number).succeeded for number in range(3)) == indexes.below(300)
    assert [*batch.folder.glob("[0-9]*")] == []


def test_tasks_behind_a_slow_one_go_back_and_do_not_start(pack):
    batch = pack('echo "$JOBFERRY_INDEX" >>~/ledger; [ "$JOBFERRY_INDEX" != 1 ] || cat ~/gate', 3)
    os.mkfifo(batch.root / "gate")
    # The first chunk is always one task, and the second is two unless the machine is very busy.
    worker = batch.start()
    eventually(lambda: batch.records().started & 2)
    is_behind = (batch.folder / "claims/1").read_text().startswith("2 ")
    eventually(lambda: batch.records().returned == (4 if is_behind else 0))
    (batch.root / "gate").write_text("")
    assert (worker.wait(), batch.ledger(), batch.records().is_closed) == (
        0,
        [0, 1] if is_behind else [0, 1, 2],
        True,
    )


def test_a_worker_takes_no_task_that_cannot_end_in_its_time(pack):
    batch = pack("true", 3, timeLimit="10m")
    assert (batch.start(seconds=610).wait(), batch.records().started) == (0, 0)
    assert "too little time" in (batch.root / "scratch0/start-error").read_text()


def test_a_warning_comes_before_the_time_limit(pack):
    warning = {"timeLimit": "10m", "timeLimitWarning": {"before": "9m58s"}}
    batch = pack("trap 'exit 0' INT; sleep 600 & trap 'kill $!' EXIT; wait", 1, **warning)
    assert batch.start().wait() == 0
    assert batch.records().ends[0].read()[0].warned


LINES = ["S 1", "E 1 .", "R 2", "X 3 0 - - -o staged\r .", "X 4 0 - TERM -  .", "X 5 0 - - -o  .", "closed"]


@given(st.integers(0, 100), st.text("SEXRo-0123 .\n\0", max_size=30))
def test_no_record_that_is_cut_off_or_damaged_makes_a_success(length, noise):
    text = "".join(f"{line}\n" for line in LINES)
    found = records.parse(text[:length], "a")
    assert not found.succeeded & ~indexes.of([1, 3])
    assert found.is_closed == (length >= len(text))
    for end in records.parse(text + noise, "a").ends.values():
        assert 0 <= end.read()[0].exit_code <= 255


@given(st.sets(st.integers(0, 3000), max_size=60), st.integers(0, 2**60))
def test_positions_lead_to_indexes_and_back(members, positions):
    ordered, bits = sorted(members), indexes.of(members)
    chosen = [index for place, index in enumerate(ordered) if positions >> place & 1]
    assert [*indexes.members(indexes.at(bits, positions))] == chosen
    text = "".join(
        f"\n{number} {BATCH}.{first} {indexes.ranges(bits, 8000)} .\n" for number, first in ((1, 0), (2, 5))
    )
    found = attempt_index.submitted(f"{text}3 {BATCH}.0 0-3000", chosen, latest_only=True)
    assert [*found] == [(index, BATCH.task(5 + ordered.index(index)), 2) for index in chosen]
