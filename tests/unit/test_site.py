import asyncio
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from jobferry.api.token import Token
from jobferry.errors import BackendError, NotReadyReason
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.jobscript.records import SEAL, FileHint, Traces
from jobferry.jobscript.site import Site
from jobferry.jobscript.submission import Submission
from jobferry.lifecycle.evidence import Ambiguous
from jobferry.transport.base import LocalTransport
from jobferry.transport.shell import Reply, Shell
from tests.harness.waiting import eventually
from tests.unit.builders import TOKEN, job

FILES = {"job.sh": "#!/bin/sh\n", "command": "it's %s \\n $(é)\r\n\n"}


@pytest.fixture
def site(home):
    opened = Site(Shell(LocalTransport()), "~/it's a root", "uid")
    assert asyncio.run(opened.open()).problem is None
    return opened


def folder(site, token=TOKEN):
    return AttemptFolder(JobFolder.of(job(), site.root), token)


def submission(site, then="echo 4711", number=1, token=TOKEN):
    command = f"echo >>~/calls; {then}"
    return Submission(folder=folder(site, token), number=number, files=FILES, command=command, work_dir=None)


def submit(site, **options):
    return asyncio.run(site.submit([submission(site, **options)], ""))[TOKEN]


def read(site, **options):
    return asyncio.run(site.read([folder(site)], **options))[TOKEN]


def calls(home):
    return len((home / "calls").read_text())


@pytest.mark.parametrize(
    ("then", "reply"), [("echo 4711", Reply(0, "4711")), ("echo timed out >&2; false", Reply(1, "timed out"))]
)
def test_submitting_twice_submits_once_and_answers_the_same(site, home, then, reply):
    assert (submit(site, then=then), submit(site, then=then), calls(home)) == (reply, reply, 1)
    assert {name: Path(folder(site).path, name).read_bytes().decode() for name in FILES} == FILES


def test_operators_that_race_submit_once(site, home):
    async def race():
        return await asyncio.gather(*(site.submit([submission(site)], "") for _ in range(6)))

    answers = [answer[TOKEN] for answer in asyncio.run(race())]
    assert {answer for answer in answers if not isinstance(answer, Ambiguous)} == {Reply(0, "4711")}
    assert calls(home) == 1


@pytest.mark.parametrize("left", ["", "47", "4711\n", "4711\nexit 0"])
def test_a_marker_without_a_whole_receipt_is_unclear(site, home, left):
    submit(site)
    Path(folder(site).path, "submission.1", "receipt").write_text(left)
    assert (type(submit(site)), calls(home)) == (Ambiguous, 1)


def test_a_new_or_a_freed_number_submits_again(site, home):
    submit(site)
    submit(site, number=2)
    asyncio.run(site.forget([submission(site)]))
    assert (submit(site, then="echo 4712"), calls(home)) == (Reply(0, "4712"), 3)


def test_a_failure_ends_the_batch(site, home):
    batch = [submission(site, "false"), submission(site, token=Token("jfmnopqrstuvwx"))]
    assert (list(asyncio.run(site.submit(batch, ""))), calls(home)) == ([TOKEN], 1)


def test_a_removed_job_cannot_be_submitted_again(site, home):
    submit(site)
    assert asyncio.run(site.remove([folder(site).job])) == {}
    assert (type(submit(site)), calls(home), Path(folder(site).job.path).exists()) == (Ambiguous, 1, False)


def test_a_seal_says_that_the_folder_had_gone(site):
    submit(site)
    shutil.rmtree(folder(site).job.path)
    assert read(site, seal=True) == read(site) == Traces(SEAL, bare=True, swept=True)


def test_a_seal_takes_only_a_free_claim(site):
    submit(site)
    assert (read(site), read(site, seal=True), read(site)) == (Traces(), Traces(SEAL), Traces(SEAL))
    Path(folder(site).path, "claim").write_text("7\n")
    assert read(site, seal=True) == Traces("7")


def test_a_link_that_a_job_left_is_not_followed(site, home):
    submit(site)
    (home / "private").write_text("secret")
    Path(folder(site).path, "scheduler.7.out").symlink_to(home / "private")
    assert read(site, seal=True).scheduler_output == ""


def test_a_file_system_that_is_away_is_not_an_empty_folder(site):
    shutil.rmtree(site.root)
    with pytest.raises(BackendError) as raised:
        read(site)
    assert raised.value.reason is NotReadyReason.WORK_ROOT_UNUSABLE


def test_hints_are_removed_once_read(site):
    Path(site.hints, f"{TOKEN}.end.7").touch()
    assert asyncio.run(site.await_hints()) == [FileHint(TOKEN, True, "7")]
    assert list(Path(site.hints).iterdir()) == []


def test_a_slow_submit_command_leaves_the_rest_for_another_session(site, home, monkeypatch):
    monkeypatch.setattr("jobferry.jobscript.site.SUBMITTING_SECONDS", 3)
    slow, next_one = submission(site, then="sleep 4; echo 7"), submission(site, token=Token("jfmnopqrstuvwx"))
    assert asyncio.run(site.submit([slow, next_one], "")) == {TOKEN: Reply(0, "7")}
    assert calls(home) == 1


def test_a_sessions_first_submission_starts_however_late_it_is(site, monkeypatch):
    monkeypatch.setattr("jobferry.jobscript.site.SUBMITTING_SECONDS", -1)
    assert submit(site) == Reply(0, "4711")


def test_a_file_of_apostrophes_and_escapes_arrives_whole(site):
    files = FILES | {"command": "'" * 131_000 + r"\c \0047 \\'0 %b"}
    assert asyncio.run(site.submit([replace(submission(site), files=files)], "")) == {TOKEN: Reply(0, "4711")}
    assert Path(folder(site).path, "command").read_text() == files["command"]


def test_only_the_working_folder_follows_a_profile_that_lets_the_group_write(home):
    before = os.umask(0o002)
    try:
        site = Site(Shell(LocalTransport()), "~/root", "uid")
        asyncio.run(site.open())
        work = folder(site).job.work_dir(1)
        asyncio.run(site.submit([replace(submission(site), work_dir=work)], "umask 002"))
    finally:
        os.umask(before)
    folders = [home / "root", *(home / "root").rglob("*/")]
    assert [str(path) for path in folders if path.stat().st_mode & 0o022] == [work]


def test_folders_that_an_earlier_release_left_open_are_closed(site):
    submit(site)
    Path(folder(site).job.path).chmod(0o775)
    asyncio.run(site.open())
    assert Path(folder(site).job.path).stat().st_mode & 0o777 == 0o755


def test_removing_a_job_leaves_a_linked_file_as_it_was(site, home):
    submit(site)
    (kept := home / "kept").touch(0o444)
    (closed := Path(folder(site).job.path, "closed")).mkdir()
    (closed / "link").hardlink_to(kept)
    closed.chmod(0o500)
    asyncio.run(site.remove([folder(site).job]))
    eventually(lambda: kept.stat().st_nlink == 1)
    assert kept.stat().st_mode & 0o777 == 0o444
