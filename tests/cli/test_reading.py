"""The shell side of logs and cp, on this machine's own files."""

import asyncio
import io
import os
import tarfile

import pytest

from jobferry.jobscript.reading import MAX_READ, FileReader, Unreadable
from jobferry.transport.base import LocalTransport
from jobferry.transport.shell import Shell

FROM_START = dict.fromkeys(("stdout", "stdout.file", "stderr", "stderr.file"), 0)


def read(method, base, *arguments):
    return asyncio.run(getattr(FileReader(Shell(LocalTransport())), method)(str(base), *arguments))


def test_a_10_gb_file_is_read_in_pieces(tmp_path):
    with (tmp_path / "-a $b").open("wb") as file:
        file.seek(10**10)
        file.write(b"\xff\0end")
    first, last = (read("piece", tmp_path, ["-a $b"], offset) for offset in (0, -5))
    assert (first.size, len(first.data)) == (10**10 + 5, MAX_READ)
    assert (last.offset, last.data) == (10**10, b"\xff\0end")


@pytest.mark.parametrize("steps", [["file-link"], ["folder-link", "private"], ["pipe"]])
def test_links_and_special_files_are_refused(tmp_path, steps):
    (base := tmp_path / "job").mkdir()
    (tmp_path / "private").write_text("x")
    (base / "file-link").symlink_to(tmp_path / "private")
    (base / "folder-link").symlink_to(tmp_path)
    os.mkfifo(base / "pipe")
    with pytest.raises(Unreadable, match=steps[0]):
        read("piece", base, steps, 0)
    assert {entry.kind for entry in read("listing", base, [], []).entries if entry.path} == {"l", "o"}


def test_a_link_is_resolved_only_inside_the_working_folder(tmp_path):
    (work := tmp_path / "run-1").mkdir()
    (work / "odd\n").touch()
    (tmp_path / "run-10").mkdir()
    links = {"in": work / "odd\n", "self": ".", "up": "..", "sibling": "../run-10", "dangling": "no/such"}
    for name, target in links.items():
        (work / name).symlink_to(target)
    found = [
        read("listing", tmp_path, ["run-1"], steps) for steps in (["self", "in"], ["self"], ["dangling"])
    ]
    assert [listing and listing.path for listing in found] == ["odd\n", "", None]
    for name in ("up", "sibling"):
        with pytest.raises(Unreadable, match="leads out of the working folder"):
            read("listing", tmp_path, ["run-1"], [name])


FILES = ["a/x.txt", "a/.h.txt", "a/d/y.txt", "b $(c)/x.txt", "b $(c)/x.log", "z[1].txt", "z1.txt"]


@pytest.fixture
def work(tmp_path):
    for path in (tmp_path / "private/x.txt", *(tmp_path / "run-1" / name for name in FILES)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(path.name)
    (tmp_path / "run-1/out").symlink_to("../private")
    return tmp_path / "run-1"


@pytest.mark.parametrize(
    ("glob", "start", "files"),
    [
        ("*/x.txt", "", ["a/x.txt", "b $(c)/x.txt"]),
        ("b $(c)/*", "b $(c)", ["x.log", "x.txt"]),
        ("a/**/*.txt", "a", ["d/y.txt", "x.txt"]),
        ("**/y.*", "", ["a/d/y.txt"]),
        ("[a]", "", ["a/.h.txt", "a/d/y.txt", "a/x.txt"]),
        ("z[1].txt", "z[1].txt", [""]),
        ("z[0-9].txt", "", ["z1.txt"]),
    ],
)
def test_a_glob_matches_as_in_a_shell_unless_a_file_has_that_name(work, glob, start, files):
    listing = read("listing", work, [], glob.split("/"))
    assert (listing.path, sorted(one.path for one in listing.entries if one.kind == "f")) == (start, files)


@pytest.mark.parametrize("glob", ["out/*", ".?/private/*", "*.none"])
def test_a_glob_matches_nothing_outside_the_working_folder(work, glob):
    assert read("listing", work, [], glob.split("/")) is None


def test_an_archive_has_only_plain_files_that_no_link_leads_to(work):
    asked = [*FILES, "out/x.txt", "out", "a", "absent", "\\056\\056/private/x.txt"]
    with tarfile.open(fileobj=io.BytesIO(read("archive", work, [], asked))) as archive:
        assert archive.getnames() == [f"./{name}" for name in FILES]


def test_a_redirected_stream_stands_in_and_a_joined_one_shows_once(tmp_path):
    for name in ("stdout", "stderr", "stdout.file"):
        (tmp_path / name).write_text(name)
    assert list(read("logs", tmp_path, [], FROM_START)) == ["stdout.file", "stderr"]
    (tmp_path / "stderr.file").hardlink_to(tmp_path / "stdout.file")
    assert list(read("logs", tmp_path, [], FROM_START)) == ["stdout.file"]
