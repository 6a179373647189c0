"""Which files of a folder are uploaded, and which manifests the operator takes."""

import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry import JobferryError
from jobferry.client import project as projects
from jobferry.client.reporting import Reporter
from jobferry.uploads import manifest
from jobferry.uploads.manifest import Entry

FILE = Entry("f", "z", 0o644, 1, "0" * 64)


def read(folder):
    return projects.read(folder, Reporter())


def files_of(folder):
    return sorted(entry.path for entry in read(folder).entries if entry.kind == "f")


def test_ignore_files_count_as_for_git_and_jobferrys_own_outranks_them(project):
    folder = project(
        {
            ".gitignore": "\ufeff*.log\r\n/data/\r\n!keep.log\r\n*.bin\r\n",
            ".jobferryignore": "!weights.bin\nnotes",
            "src/.gitignore": "!debug.log\ngenerated.py",
            ".git/info/exclude": "scratch",
            **dict.fromkeys(
                ["a.log", "keep.log", "data/x", "src/data/x", "src/debug.log", "src/generated.py"], ""
            ),
            **dict.fromkeys(["weights.bin", "other.bin", "notes", "scratch", "src/b.log"], ""),
        }
    )
    kept = [".gitignore", ".jobferryignore", "keep.log", "src/.gitignore", "src/data/x", "src/debug.log"]
    assert files_of(folder) == [*kept, "weights.bin"]
    assert files_of(folder / "src") == [".gitignore", "data/x", "debug.log"]
    assert files_of(folder / "data") == ["x"]


@pytest.mark.parametrize("place", ["git/ignore", "named"])
def test_what_the_users_own_ignore_file_names_is_left_out(project, monkeypatch, place):
    folder, home = project({".env": "secret", "main.py": ""}), project({place: ".env"}, "home")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home))
    monkeypatch.setenv("HOME", str(home))
    subprocess.run(["git", "init", "-q", folder], check=True)
    if place == "named":
        subprocess.run(["git", "-C", folder, "config", "core.excludesFile", "~/named"], check=True)
    assert files_of(folder) == ["main.py"]


def test_the_digest_goes_by_contents_modes_and_links_alone(project):
    one, other = (project({"a": "1", "d/b": "2"}, name) for name in ("one", "other"))
    os.utime(other / "a", (0, 0))
    (one / "link").symlink_to("d/b")
    (other / "link").symlink_to(other / "d/b")
    assert read(one).digest == read(other).digest
    (other / "a").chmod(0o755)
    assert read(one).digest != read(other).digest


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda folder: (folder / "data").symlink_to("../elsewhere"), "link data leads out"),
        (lambda folder: (folder / "python").symlink_to("/usr/bin/env"), "link python leads out"),
        (lambda folder: (folder / "a\nb").touch(), "not printable"),
        (lambda folder: (folder / "caf\udce9").touch(), "not UTF-8"),
        (lambda folder: (folder / ".gitignore").write_text("*"), "no file to upload"),
        (lambda folder: (folder / ".gitignore").write_text("x", "utf-16"), "patterns in UTF-8"),
        (
            lambda folder: os.truncate(folder / "a", 2**40),
            r"1024.0 GiB.*largest files are a \(1048576.0 MiB\)",
        ),
    ],
)
def test_what_cannot_be_uploaded_is_refused_with_its_name(project, make, words):
    make(folder := project({"a": "1"}))
    with pytest.raises(JobferryError, match=words):
        read(folder)


def test_too_many_files_are_refused_with_the_folder_that_has_them(project, monkeypatch):
    monkeypatch.setattr(projects, "MAX_ENTRIES", 5)
    with pytest.raises(JobferryError, match="more than 5 files and folders, the most of them in venv"):
        read(project({"main.py": "", **{f"venv/{number}": "" for number in range(9)}}))


@pytest.mark.parametrize(
    "entries",
    [
        [Entry("d", "..", 0o755)],
        [Entry("d", "/etc", 0o755)],
        [Entry("d", "a", 0o755), Entry("d", "a/..", 0o755)],
        [Entry("l", "a", target="../b")],
        [Entry("l", "a", target="/etc")],
        [Entry("l", "a", target="b"), Entry("f", "a/x", 0o644, 0, "0" * 64)],
        [Entry("f", "a", 0o4755, 0, "0" * 64)],
        [Entry("f", "a", 0o644, 0, "../" + "0" * 61)],
        [Entry("f", "a", 0o644, manifest.MAX_SIZE, "0" * 64)],
        [FILE],
        [Entry("d", f"{number}", 0o755) for number in range(manifest.MAX_ENTRIES)],
    ],
    ids=lambda entries: entries[-1].line[:40],
)
def test_a_manifest_that_leads_outside_or_passes_a_limit_is_refused(entries):
    with pytest.raises(ValueError, match=r"leads out|cannot be read|more than|out of order"):
        manifest.parse(manifest.text_of([*entries, FILE]))


NAMES = st.text(st.characters(codec="utf-8", min_codepoint=32, exclude_characters="/\x7f"), min_size=1)


@given(st.sets(NAMES.filter(lambda name: name not in (".", "..", "z")), max_size=4), st.lists(st.binary()))
def test_manifests_and_requests_are_read_as_they_were_written(names, contents):
    entries = [FILE]
    for name in names:
        entries += [Entry("d", name, 0o750), Entry("l", f"{name}/{name}", target=f"../{name}")]
    assert set(manifest.parse(manifest.text_of(entries))) == set(entries)
    assert manifest.split(manifest.joined(contents)) == contents
