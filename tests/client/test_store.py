"""The shell side of uploads, on this machine's own files: the store, and a job's copy out of it."""

import asyncio
import os
import shutil
import subprocess

import pytest

from jobferry.client import project as projects
from jobferry.client.reporting import Reporter
from jobferry.jobscript import transfers
from jobferry.jobscript.reading import FileReader
from jobferry.jobscript.records import parse_report
from jobferry.transport.base import LocalTransport
from jobferry.transport.shell import Shell
from jobferry.uploads.manifest import PIECE
from jobferry.uploads.store import UploadStore

ODD = {"a b/$(c) 'é'\\n-*": "odd", "-n": "", "same": "odd", f"{'long/' * 40}x": "deep", "run.sh": "true"}


class Site:
    def __init__(self, folder):
        self.folder, self.store = folder, folder / "it's a/store"

    def call(self, method, *arguments, **more):
        store = UploadStore(FileReader(Shell(LocalTransport())), str(self.store))
        return asyncio.run(getattr(store, method)(*arguments, **more))

    def send(self, folder):
        """The digest, and the paths of the files whose contents the site lacked."""
        found = projects.read(folder, Reporter())
        files = {one.sha256: one.path for one in found.entries}
        lacking = [files[one] for one in self.call("commit", found.manifest, "lab")]
        self.call("add", [(folder / path).read_bytes() for path in lacking])
        assert self.call("commit", found.manifest, "lab") == {}
        return found.digest, sorted(lacking)

    def start_copy(self, digest, name="work"):
        (work := self.folder / name).mkdir(exist_ok=True)
        lines = [transfers.LIBRARY, transfers.UPLOADS, "jf_work=$1 store=$2"]
        lines += [f'jf_inputs() {{ jf_upload ./. "$store" {digest[7:]} .mark; }}', "jf_stage jf_inputs"]
        return subprocess.Popen(
            ["/bin/sh", "-c", "\n".join(lines), "sh", work, self.store], stdout=subprocess.PIPE
        )

    def copy(self, digest, name="work"):
        """Why a job's copy has failed, or None."""
        return parse_report(self.start_copy(digest, name).communicate()[0].decode()).error


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_a_copy_has_the_names_modes_links_and_empty_folders(site, project):
    folder = project(ODD)
    (folder / "run.sh").chmod(0o750)
    (folder / "empty").mkdir(0o710)
    (folder / "a b/link").symlink_to("../run.sh")
    (folder / "dangling").symlink_to("later/out")
    digest, _ = site.send(folder)
    assert site.copy(digest) is None
    (site.folder / "work/.mark").unlink()
    assert projects.read(site.folder / "work", Reporter()).digest == digest


def test_only_new_contents_are_sent_and_a_job_spoils_no_other_copy(site, project):
    folder = project({"a": "1", "b": "2"})
    first, _ = site.send(folder)
    site.copy(first, "one")
    (site.folder / "one/a").write_text("spoilt")
    (folder / "a").rename(folder / "renamed")
    (folder / "b").write_text("3")
    assert site.send(folder)[1] == ["b"]
    assert (site.copy(first, "one"), site.copy(first, "other")) == (None, None)
    assert [(site.folder / name / "a").read_text() for name in ("one", "other")] == ["spoilt", "1"]


def test_tasks_that_share_a_folder_all_wait_for_one_whole_copy(site, project):
    digest, _ = site.send(project({f"{number}": f"{number}" for number in range(200)}))
    tasks = [site.start_copy(digest) for _ in range(4)]
    assert [task.communicate()[0] for task in tasks] == [b"staged\n"] * 4
    assert len(os.listdir(site.folder / "work")) == 201


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda store: next(store.glob("objects/*")).write_text("other"), "is damaged"),
        (lambda store: next(store.glob("objects/*")).unlink(), "cannot copy the upload"),
        (lambda store: next(store.glob("trees/*/manifest")).write_text(""), "is damaged"),
        (lambda store: shutil.rmtree(store / "trees"), "no longer on the site"),
    ],
)
def test_a_damaged_upload_fails_the_job_and_is_mended_by_sending_it_again(site, project, harm, words):
    digest, _ = site.send(folder := project({"a": "1"}))
    harm(site.store)
    assert words in site.copy(digest)
    site.send(folder)
    assert (site.copy(digest), (site.folder / "work/a").read_text()) == (None, "1")


def test_a_large_file_goes_on_where_it_was_and_is_dropped_if_it_is_not_what_it_claims(site, project):
    content = os.urandom(2 * PIECE + 5)
    found = projects.read(project({"large": content}), Reporter())
    sha256 = found.entries[0].sha256

    def send(offset, data):
        site.call("add_piece", sha256, offset, data[offset : offset + PIECE], last=offset == 2 * PIECE)
        return site.call("commit", found.manifest, "")

    for data, end in ((content[::-1], {sha256: 0}), (content, {})):
        assert [send(offset, data) for offset in (0, PIECE, 2 * PIECE)] == [{sha256: 0}, {sha256: PIECE}, end]


def test_a_removal_keeps_the_contents_that_another_upload_has(site, project):
    (one, _), (other, _) = (site.send(project({"both": "1", "own": name}, name)) for name in ("one", "other"))
    assert {(upload.digest, upload.size, upload.label) for upload in site.call("all")} == {
        (one, 4, "lab"),
        (other, 6, "lab"),
    }
    site.call("remove", [one])
    assert ([upload.digest for upload in site.call("all")], site.copy(other)) == ([other], None)
    assert sorted(path.read_text() for path in site.store.glob("objects/*")) == ["1", "other"]
    assert list(site.store.glob("incoming/*")) == []
