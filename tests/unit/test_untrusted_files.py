"""Whatever a job leaves in its folder harms no other job, and shows no other file."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from jobferry.api.token import Token
from jobferry.backends.contract import Handle
from jobferry.backends.scheduler.tracing import trace
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.jobscript.reading import FileReader, Unreadable
from jobferry.jobscript.records import FileHint, Traces
from jobferry.jobscript.site import Site
from jobferry.jobscript.submission import Submission
from jobferry.lifecycle.evidence import NO_REPORT, Ambiguous
from jobferry.transport.base import LocalTransport
from jobferry.transport.shell import Shell
from tests.unit.builders import TOKEN, ending

# A FIFO that is opened blocks for good.
pytestmark = pytest.mark.timeout(120)
RECORD = "jobferry-exit 1\nid 7\ncode 0\noutputs {}\nend\n"
OTHERS = {
    "claim": "7\n",
    "exit": RECORD.format(""),
    "receipt": "private\nexit 0\n",
    **dict.fromkeys(["stdout", "stderr", "masks", "failures"], "private"),
}


def huge(path, _):
    with path.open("wb") as file:
        file.truncate(2**40)


TRICKS = {
    "huge": huge,
    "malformed": lambda path, _: path.write_bytes(b"\xff\0\n==> exit <==\n" * 999),
    "link": lambda path, other: path.symlink_to(other / path.name),
    "endless": lambda path, _: path.symlink_to("/dev/zero"),
    "fifo": lambda path, _: os.mkfifo(path),
    "folder": lambda path, _: path.mkdir(),
}
each_trick = pytest.mark.parametrize("trick", TRICKS)


class Scene:
    def __init__(self):
        self.site = Site(Shell(LocalTransport()), "~/root", "uid")
        asyncio.run(self.site.open())
        self.honest = self.attempt("honest", Token("jfmnopqrstuvwx"), **OTHERS)

    def attempt(self, name="hostile", token=TOKEN, **files):
        folder = AttemptFolder(JobFolder(f"{self.site.root}/jobs/lab/{name}"), token)
        Path(folder.path).mkdir(parents=True)
        for file, text in files.items():
            Path(folder.path, file).write_text(text)
        return folder

    def play(self, trick, folder, *names):
        for name in names:
            TRICKS[trick](Path(folder, name), Path(self.honest.path))

    def read(self, *folders, seal=False):
        traces = asyncio.run(self.site.read([*folders, self.honest], seal=seal))
        assert traces.pop(self.honest.token).record.exit_code == 0
        return list(traces.values())


@pytest.fixture
def scene(home):
    return Scene()


def outcome(traces):
    return ending(trace(Handle(token=TOKEN, namespace="lab", name="a"), [], traces, has_history=False))


@each_trick
@pytest.mark.parametrize("name", ["claim", "exit"])
def test_a_job_that_spoils_its_claim_or_record_is_lost_and_frees_its_place(scene, trick, name):
    folder = scene.attempt(**({"claim": "7\n"} if name == "exit" else {"exit": OTHERS["exit"]}))
    scene.play(trick, folder.path, name)
    assert [outcome(traces) for traces in scene.read(folder, seal=True)] == [("Lost", 255, None)]


@pytest.mark.parametrize("level", [0, 1, 2], ids=["task", "batch", "job"])
def test_a_folder_that_has_become_a_link_is_not_entered(scene, level):
    folder, other = scene.attempt(token=TOKEN.task(0)), scene.attempt("other", TOKEN.task(0), **OTHERS)
    own, theirs = ([Path(one.path), *Path(one.path).parents][level] for one in (folder, other))
    shutil.rmtree(own)
    own.symlink_to(theirs)
    assert scene.read(folder) == [Traces(claim_corrupt=True)]
    assert asyncio.run(scene.site.log_tail(folder)) == (["", ""], [""])
    Path(other.path, "claim").unlink()
    scene.read(folder, seal=True)
    assert not Path(other.path, "claim").exists()


def test_a_thousand_such_jobs_fit_in_one_poll(scene, monkeypatch):
    """Together they show 20 MiB. A limit below that stands for a backend with many more."""
    monkeypatch.setattr("jobferry.transport.base.MAX_REPLY", 17 * 2**20)
    folders = [scene.attempt(token=TOKEN.task(number)) for number in range(1000)]
    for number, folder in enumerate(folders):
        if number % 10 > 3:
            scene.play("huge", folder.path, "claim", "staged-outputs", "scheduler.1", "scheduler.2")
        else:
            scene.play(list(TRICKS)[2 + number % 10], folder.path, "claim", "exit")
    assert scene.read(*folders) == [Traces(claim_corrupt=True)] * 1000


@each_trick
def test_logs_and_masks_are_short_and_the_jobs_own(scene, trick):
    folder = scene.attempt(token=TOKEN.task(0))
    scene.play(trick, folder.path, "stdout", "stderr", "stderr.file", "masks", "files")
    tails, masks = asyncio.run(scene.site.log_tail(folder))
    assert max(map(len, tails)) <= 2**14
    assert sum(map(len, masks)) <= 2**20
    assert "private" not in [*tails, *masks]
    if trick not in ("huge", "malformed"):
        with pytest.raises(Unreadable):
            asyncio.run(FileReader(Shell(LocalTransport())).piece(folder.path, ["stdout"], 0))


def test_a_task_finds_its_masks_in_its_own_batch_alone(scene):
    first = scene.attempt(token=TOKEN.task(0), masks="own")
    for number, (files, masks) in enumerate([(first.path, ["own"]), (scene.honest.path, [""])], 1):
        task = scene.attempt(token=TOKEN.task(number), files=files)
        assert asyncio.run(scene.site.log_tail(task))[1] == masks


@each_trick
def test_a_planted_receipt_is_no_answer(scene, trick):
    folder = scene.attempt()
    Path(folder.path, "submission.1").mkdir()
    scene.play(trick, f"{folder.path}/submission.1", "receipt")
    scene.play(trick, folder.job.path, "format.3")
    submission = Submission(folder=folder, number=1, files={"job.sh": ""}, command="true", work_dir=None)
    assert isinstance(asyncio.run(scene.site.submit([submission], ""))[TOKEN], Ambiguous)


@each_trick
def test_the_list_of_failures_is_added_to_only_if_it_is_a_file(scene, trick):
    folder, own = scene.attempt(), Path(scene.honest.path, "own")
    scene.play(trick, folder.path, "failures")
    asyncio.run(scene.site.append({f"{folder.path}/failures": "line", str(own): "line"}))
    assert (own.read_text(), Path(scene.honest.path, "failures").read_text()) == ("line", "private")


@each_trick
def test_a_forged_call_for_the_login_node_ends_in_an_error(scene, trick):
    folder = scene.attempt(claim="7\n", exit=RECORD.format("Login"))
    scene.play(trick, folder.path, "files", f"worker.outputs.{os.uname().nodename}")
    asyncio.run(scene.site.stage_outputs([folder]))
    while not Path(folder.path, "staged-outputs").exists():
        asyncio.run(scene.site.stage_outputs([folder]))
    assert scene.read(folder)[0].record.outputs.error == "its script is gone"
    Path(folder.path, "staged-outputs").write_text("nonsense")
    assert scene.read(folder)[0].record.outputs.error == NO_REPORT


def test_hints_of_any_kind_and_number_are_cleared_away(scene, monkeypatch):
    monkeypatch.setattr("jobferry.transport.base.MAX_REPLY", 2**20 + 2**10)
    for trick in TRICKS:
        scene.play(trick, scene.site.hints, f"jf-{trick}")
    Path(scene.site.hints, "jf-other").symlink_to(scene.honest.path)
    for number in range(5000):
        Path(scene.site.hints, f"jfz{number:0240}").touch()
    Path(scene.site.hints, f"{TOKEN}.end.7").touch()
    assert asyncio.run(scene.site.await_hints()) == [FileHint(TOKEN, True, "7")]
    assert (os.listdir(scene.site.hints), len(os.listdir(scene.honest.path))) == ([], len(OTHERS))
