"""The shared batch backend on a real folder, with shell functions in the place of Slurm's commands."""

import asyncio
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from jobferry.api.backend import BatchBackend
from jobferry.backends.contract import BackendContext, Handle, Launch
from jobferry.backends.registry import DRIVERS
from jobferry.backends.scheduler.backend import BatchSystem
from jobferry.backends.scheduler.slurm import Slurm
from jobferry.backends.scheduler.slurm.rows import SQUEUE_HEADER
from jobferry.errors import BackendError
from jobferry.lifecycle.evidence import Ambiguous, Claim, Refused, Stage
from jobferry.metrics import Meter
from jobferry.plan.resolved import ResolvedReferences
from jobferry.transport import shell
from jobferry.transport.base import LocalTransport
from tests.unit.builders import TOKEN, backend_spec, job

SETUP = """
sbatch() { case $1 in --version) echo slurm 24.11.5 ;; *) . ~/sbatch ;; esac; }
squeue() { . ~/squeue && cat ~/listing; }
scancel() { echo "$@" >>~/cancelled; [ ! -e ~/refusing ] || { echo Use the portal >&2; false; }; }
sacct() { . ~/sacct; }
"""


class Scene:
    def __init__(self, home):
        self.home = home
        self.says("echo 7")
        self.sets(squeue="", sacct="echo accounting storage is disabled; false")
        self.restart()

    def restart(self):
        resource = BatchBackend(metadata={"name": "hpc", "uid": "u"}, spec=backend_spec(setup=SETUP))
        services = BackendContext(api=None, pods=None, read_secret=None, meter=Meter("hpc", "lab"))
        self.backend = BatchSystem(resource, Slurm(resource.spec), LocalTransport(), services)
        asyncio.run(self.backend.inspect())

    def sets(self, **files):
        for name, text in files.items():
            (self.home / name).write_text(text)

    def says(self, lines):
        (self.home / "sbatch").write_text(lines)

    def lists(self, *rows):
        (self.home / "listing").write_text("\n".join([SQUEUE_HEADER, *rows]))

    def submit(self, tasks=0):
        """The handles, and the answers to them."""
        plan = self.backend.plan(job(**({"array": {"count": tasks}} if tasks else {})), ResolvedReferences())
        handle = Handle(token=TOKEN, namespace="lab", name="align", folder=self.backend.places(plan).folder)
        launches = [
            Launch(handle=replace(handle, token=TOKEN.task(n), index=n), plan=plan) for n in range(tasks)
        ] or [Launch(handle=handle, plan=plan)]
        return [one.handle for one in launches], [*asyncio.run(self.backend.submit(launches)).values()]

    def observe(self, handles):
        return [*asyncio.run(self.backend.observe(handles)).values()]

    def fail_to_observe(self, handles):
        with pytest.raises(BackendError):
            self.observe(handles)

    def cancel(self, handles):
        """The ids that scancel was given, and the ends that are confirmed."""
        log = self.home / "cancelled"
        log.write_text("")
        asyncio.run(self.backend.stop(handles, even_if_started=True))
        return log.read_text().split(), [*asyncio.run(self.backend.confirm_ends(handles)).values()]


def write(handle, **files):
    for name, text in files.items():
        Path(handle.folder, handle.token, name).write_text(text)


def record(more=""):
    return f"jobferry-exit 1\nid 7\ncode 143\n{more}end\n"


@pytest.fixture
def scene(home):
    return Scene(home)


@pytest.mark.parametrize(
    ("lines", "is_refusal"),
    [
        ("echo No budget; exit 1", True),
        ("echo No budget; exit 255", True),
        ("echo No budget; exit 0", False),
        ("echo No budget; exit 124", False),
        ("echo No budget; exit 137", False),
        ("exit 1", False),
        ("echo 7; echo No budget; exit 1", False),
        ("echo The budget service timed out; exit 1", False),
        ("echo 'ldap_bind: Cannot contact LDAP server'; exit 1", False),
        ("echo Socket timed out on send/recv operation; exit 1", False),
    ],
)
def test_only_an_ordinary_failure_with_words_looks_like_a_refusal(scene, lines, is_refusal):
    scene.says(f"({lines})")
    _, (answer,) = scene.submit()
    assert isinstance(answer, Ambiguous)
    assert answer.refusal == ("Slurm refused the job: No budget" if is_refusal else None)


def test_a_cli_filters_refusal_needs_no_listing(scene):
    scene.says("echo 'sbatch: error: cli_filter plugin terminated with error'; false")
    assert isinstance(scene.submit()[1][0], Refused)


def test_the_waiting_tasks_of_an_array_are_cancelled_by_their_receipt_after_a_restart(scene):
    handles, _ = scene.submit(tasks=3)
    scene.restart()
    scene.fail_to_observe(handles)
    ids, ends = scene.cancel(handles[1:])
    assert (ids, [(end.stage, end.claim) for end in ends]) == (
        ["7_1", "7_2"],
        [(Stage.ENDED, Claim.SEALED)] * 2,
    )


def test_a_waiting_job_has_not_ended_while_the_scheduler_refuses_the_cancel(scene):
    handles, _ = scene.submit()
    (scene.home / "refusing").touch()
    scene.fail_to_observe(handles)
    assert [scene.cancel(handles) for _ in range(2)] == [(["7"], [])] * 2


def test_a_started_job_has_ended_only_once_its_record_and_its_outputs_say_so(scene):
    (handle,), _ = scene.submit()
    write(handle, claim="7\n")
    scene.lists(f"7 {TOKEN}-align in a new form")
    assert scene.observe([handle])[0].is_garbled
    assert scene.cancel([handle]) == (["7"], [])
    write(handle, exit=record("outputs Node\n"))
    assert scene.cancel([handle]) == ([], [])
    write(handle, **{"staged-outputs": "staged\n"})
    (end,) = scene.cancel([handle])[1]
    assert (end.stage, end.reason, end.record.exit_code) == (Stage.ENDED, "Cancelled", 143)


@pytest.mark.parametrize("name", ["other", "jfzzzzzzzzzzzz-other"])
@pytest.mark.parametrize("files", [{}, {"claim": "7\n"}, {"claim": "7\n", "exit": record()}])
def test_a_stranger_with_the_id_is_neither_followed_nor_cancelled(scene, name, files):
    (handle,), _ = scene.submit()
    handle = replace(handle, native_id="7")
    write(handle, **files)
    scene.lists(f"7|{name}|RUNNING|0:0|n1|None|")
    assert scene.observe([handle])[0].stage is Stage.ABSENT
    assert scene.cancel([handle])[0] == []
    scene.sets(squeue="false")
    scene.fail_to_observe([handle])
    assert scene.cancel([handle])[0] == []


@pytest.mark.parametrize(("name", "is_asked_for"), [("Align_S1", True), ("a, b|c", False)])
def test_a_named_job_whose_answer_was_lost_is_found_by_its_folder(scene, name, is_asked_for):
    (handle,), _ = scene.submit()
    handle, folder = replace(handle, given_name=name), f"{handle.folder}/{TOKEN}"
    scene.lists(f"6|{name}|PENDING|0:0||None|/home/lab|", f"7|{name}|PENDING|0:0||None|{folder}|")
    assert scene.observe([handle])[0].native_id == "7"
    scene.lists()
    scene.sets(sacct=f'echo "$*" >~/asked; echo "7|{name}|CANCELLED|0:0|None assigned|{folder}|"')
    (seen,) = scene.observe([handle])
    assert (seen.native_id, seen.reason) == ("7", "Cancelled")
    assert ("--name" in (scene.home / "asked").read_text()) == is_asked_for


@pytest.mark.parametrize(("state", "stage"), [("PENDING", Stage.WAITING), ("RUNNING", Stage.RUNNING)])
def test_a_renamed_job_is_known_by_its_id_and_its_folder(scene, state, stage):
    (handle,), _ = scene.submit()
    handle = replace(handle, native_id="7")
    scene.restart()
    scene.lists(
        f"7|stage2|{state}|0:0|n1|None|{handle.folder}/{TOKEN}|",
        f"8|child|{state}|0:0|n1|None|{handle.folder}/run-1|",
    )
    assert scene.observe([handle])[0].stage is stage
    assert scene.cancel([handle])[0] == ["7"]


@pytest.mark.parametrize(
    ("files", "stage"),
    [
        ({"claim": "7\n"}, Stage.RUNNING),
        ({"claim": "7\n", "exit": record()}, Stage.ABSENT),
        ({}, Stage.ABSENT),
    ],
)
def test_without_its_folder_only_a_job_under_way_counts_as_renamed(scene, monkeypatch, files, stage):
    monkeypatch.setattr(Slurm, "lists_folders", False)
    (handle,), _ = scene.submit()
    write(handle, **files)
    scene.lists("7|stage2|RUNNING|0:0|n1|None|")
    assert scene.observe([replace(handle, native_id="7")])[0].stage is stage


@pytest.mark.parametrize(("claim", "cancelled"), [("7\n", ["7"]), ("all\n", [])])
def test_a_started_job_that_a_listing_leaves_out_is_cancelled_by_its_claim(scene, claim, cancelled):
    (handle,), _ = scene.submit()
    write(handle, claim=claim)
    scene.lists()
    scene.observe([handle])
    assert scene.cancel([handle])[0] == cancelled


@pytest.mark.parametrize("restart", [False, True])
def test_the_id_of_a_job_that_ended_long_ago_is_left_alone(scene, restart):
    (handle,), _ = scene.submit()
    write(handle, claim="7\n", exit=record("finished 1000000000\n"))
    if restart:
        scene.restart()
    scene.fail_to_observe([handle])
    ids, (end,) = scene.cancel([handle])
    assert (ids, end.stage) == ([], Stage.ENDED)


@pytest.mark.parametrize(("ends_first", "reason"), [(True, None), (False, "Cancelled")])
def test_a_success_counts_only_if_it_came_before_the_cancel(scene, ends_first, reason):
    (handle,), _ = scene.submit()
    write(handle, claim="7\n")
    scene.fail_to_observe([handle])
    if not ends_first:
        assert scene.cancel([handle]) == (["7"], [])
    write(handle, exit="jobferry-exit 1\nid 7\ncode 0\nend\n")
    (end,) = scene.cancel([handle])[1]
    assert (end.reason, end.record.exit_code) == (reason, 0)


def test_the_record_of_a_requeued_job_ends_nothing_while_the_cancel_fails(scene):
    (handle,), _ = scene.submit()
    write(handle, claim="7\n", exit=record())
    scene.sets(refusing="")
    scene.fail_to_observe([handle])
    assert scene.cancel([handle]) == (["7"], [])


def test_a_job_that_outlives_a_failed_cancel_says_why(scene):
    (handle,), _ = scene.submit()
    handle = replace(handle, native_id="7")
    scene.lists(f"7|{TOKEN}-align|RUNNING|0:0|n1|None|")
    scene.sets(refusing="")
    scene.cancel([handle])
    assert scene.observe([handle])[0].detail == "the cancel failed, and is tried again: Use the portal"
    (scene.home / "refusing").unlink()
    assert scene.cancel([handle])[0] == ["7"]
    assert "failed" not in scene.observe([handle])[0].detail


def test_pbs_reports_a_refusal_of_any_one_job():
    command = DRIVERS["pbs"](backend_spec(type="pbs")).cancel_command(["7.s", "8.s"])
    done = subprocess.run(
        ["sh", "-c", f'qdel() {{ echo "$1"; [ "$1" = 8.s ]; }}; {command}'], capture_output=True
    )
    assert (done.returncode, done.stdout) == (1, b"7.s\n8.s\n")


def test_a_waiting_job_is_taken_back_while_its_row_is_unreadable(scene):
    (handle,), _ = scene.submit()
    handle = replace(handle, native_id="7", withdrawing=True)
    scene.restart()
    scene.lists(f"7 {TOKEN}-align in a new form")
    scene.observe([handle])
    assert asyncio.run(scene.backend.stop([handle], even_if_started=False)) == {TOKEN}
    assert (scene.home / "cancelled").read_text().split() == ["7"]


def test_tasks_without_a_receipt_are_cancelled_by_the_ids_last_listed(scene):
    scene.says("echo Socket timed out; false")
    handles, _ = scene.submit(tasks=2)
    scene.lists(*(f"7_{n}|{TOKEN}.0-align|PENDING|0:0||None|" for n in range(2)))
    scene.observe(handles)
    scene.lists(f"7_0 {TOKEN}.0-align in a new form")
    scene.observe(handles)
    assert scene.cancel(handles)[0] == ["7_0", "7_1"]


@pytest.mark.parametrize("lines", ["echo Out of order >&2; false", "echo Out of order"])
def test_a_job_that_accounting_fails_to_show_says_so(scene, lines):
    (handle,), _ = scene.submit()
    write(handle, claim="7\n", exit=record())
    scene.lists()
    scene.sets(sacct=lines)
    assert scene.observe([handle])[0].detail == "sacct gives no usable answer: Out of order"


def test_a_listing_that_hangs_is_not_blamed_on_the_network(scene, monkeypatch):
    handles, _ = scene.submit()
    monkeypatch.setattr(shell, "TIMEOUT", 0.5)
    scene.sets(squeue="sleep 600")
    with pytest.raises(BackendError, match="Slurm's listing, or the login profile") as raised:
        scene.observe(handles)
    assert raised.value.reason == "SchedulerDown"


def test_a_refusal_loses_its_colours(scene):
    scene.says(r"printf '\033[1;31mERROR\033[0m: no project'; false")
    assert scene.submit()[1][0].refusal == "Slurm refused the job: ERROR: no project"
