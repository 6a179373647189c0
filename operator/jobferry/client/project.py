"""Finds the files of a folder that is to be uploaded, less those that Git would ignore."""

import hashlib
import heapq
import os
import re
import shutil
import stat
import subprocess
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from pathspec import GitIgnoreSpec

from jobferry.client.errors import JobferryError
from jobferry.client.reporting import Reporter
from jobferry.uploads import manifest
from jobferry.uploads.manifest import MAX_BODY, MAX_ENTRIES, MAX_SIZE, Entry

_IGNORE_FILES = (".gitignore", ".jobferryignore")
_LEAVE_OUT = "List what the job does not need in .gitignore or .jobferryignore"
_UNFIT_NAME = re.compile("[\x00-\x1f\x7f\udc80-\udcff]|.{1025}", re.DOTALL)
_SHOWN = 5

Rules = list[tuple[str, GitIgnoreSpec]]
"""The patterns in force, outermost first, each with the folder that it applies in and a slash."""


@dataclass(frozen=True)
class Project:
    """A folder as it is to be uploaded."""

    folder: Path
    entries: list[Entry]
    manifest: bytes

    @property
    def digest(self) -> str:
        return manifest.digest_of(self.manifest)


def read(folder: Path, reporter: Reporter) -> Project:
    """List and hash a folder. One past the limits is refused before any of its files is read."""
    if not (folder := folder.expanduser().resolve()).is_dir():
        raise JobferryError(f"{folder} is no folder")
    try:
        entries = list(islice(_walk(folder, reporter), MAX_ENTRIES + 1))
        _check(folder, entries)
        with ThreadPoolExecutor(4) as threads:
            shares = threads.map(lambda start: [_hashed(folder, one) for one in entries[start::4]], range(4))
            entries = [one for share in shares for one in share]
    except OSError as error:
        raise JobferryError(f"Cannot read {error.filename}: {error.strerror}") from error
    if len(text := manifest.text_of(entries)) > MAX_BODY:
        raise JobferryError(f"The list of the files in {folder} has over {MAX_BODY >> 20} MiB. {_LEAVE_OUT}")
    return Project(folder, entries, text)


def _hashed(folder: Path, entry: Entry) -> Entry:
    if entry.kind != "f":
        return entry
    with open(f"{folder}/{entry.path}", "rb", buffering=0) as file:
        digest = hashlib.sha256(file.read()) if entry.size < 2**18 else hashlib.file_digest(file, "sha256")
        return replace(entry, sha256=digest.hexdigest(), size=file.tell())


def _check(folder: Path, entries: list[Entry]) -> None:
    files = [one for one in entries if one.kind == "f"]
    size, is_many = sum(one.size for one in files), len(entries) > MAX_ENTRIES
    if not (files or is_many):
        raise JobferryError(f"{folder} has no file to upload, apart from those that are ignored")
    if size <= MAX_SIZE and not is_many:
        return
    largest = heapq.nlargest(_SHOWN, files, key=lambda one: one.size)
    named = "The largest files are " + ", ".join(
        f"{one.path} ({one.size / 2**20:.1f} MiB)" for one in largest
    )
    if is_many:
        fullest = Counter(one.path.partition("/")[0] for one in entries).most_common(1)[0][0]
        why = f"more than {MAX_ENTRIES} files and folders, the most of them in {fullest}"
    else:
        why = f"{size / 2**30:.1f} GiB, and an upload may have {MAX_SIZE >> 30}"
    raise JobferryError(f"{folder} has {why}. {named}. {_LEAVE_OUT}, or give large inputs a url")


def _walk(top: Path, reporter: Reporter) -> Iterator[Entry]:
    """Yield the entries that are not ignored. Nothing inside an ignored folder is looked at."""
    left, start = [(top, _inherited(top))], len(f"{top}/".replace("//", "/"))
    while left:
        folder, rules = left.pop()
        rules = [*rules, *_rules_in(folder)]
        with os.scandir(folder) as found:
            for one in found:
                is_folder = one.is_dir(follow_symlinks=False)
                if one.name == ".git" or _is_ignored(one.path + "/" * is_folder, rules):
                    continue
                if entry := _entry(top, one.path[start:], one.stat(follow_symlinks=False)):
                    yield entry
                else:
                    reporter.say(f"Left out {one.path[start:]}, which is no file, folder or link")
                left += [(Path(one.path), rules)] if is_folder else []


def _entry(top: Path, path: str, facts: os.stat_result) -> Entry | None:
    if _UNFIT_NAME.search(path):
        raise JobferryError(f"The name {path!a} is too long, not UTF-8 or not printable. {_LEAVE_OUT}")
    mode = facts.st_mode & 0o777
    if stat.S_ISDIR(facts.st_mode):
        return Entry("d", path, mode | 0o700)
    if stat.S_ISREG(facts.st_mode):
        return Entry("f", path, mode | 0o400, facts.st_size)
    if not stat.S_ISLNK(facts.st_mode):
        return None
    target = os.readlink(top / path)
    if target.startswith("/") and Path(target).resolve().is_relative_to(top):
        target = os.path.relpath(Path(target).resolve(), (top / path).parent)
    if _UNFIT_NAME.search(target) or not manifest.leads_inside(path, target):
        raise JobferryError(f"The link {path} leads out of the folder, to {target!a}. {_LEAVE_OUT}")
    return Entry("l", path, target=target)


def _inherited(top: Path) -> Rules:
    """Return the patterns from above the folder, within its repository, unless they ignore it whole."""
    root = next((one for one in (top, *top.parents) if (one / ".git").exists()), None)
    if root is None:
        return []
    above = [one for one in reversed(top.parents) if one.is_relative_to(root)]
    rules = _rules_in(root, (_users_ignore_file(root), ".git/info/exclude"))
    rules += (rule for one in above for rule in _rules_in(one))
    return [] if above and _is_ignored(f"{top}/", rules) else rules


def _users_ignore_file(root: Path) -> str:
    """Return the path of Git's core.excludesFile, by which many people keep their secrets out."""
    default = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    if not (git := shutil.which("git")):
        return str(default)
    command = [git, "-C", str(root), "config", "--type=path", "--get", "core.excludesFile"]
    return subprocess.run(command, capture_output=True, text=True).stdout.rstrip("\n") or str(default)


def _rules_in(folder: Path, names: tuple[str, ...] = _IGNORE_FILES) -> Rules:
    rules = []
    for path in filter(Path.is_file, (folder / name for name in names)):
        try:
            spec = GitIgnoreSpec.from_lines(path.read_text("utf-8-sig").splitlines())
        except ValueError as error:
            raise JobferryError(f"{path} cannot be read as patterns in UTF-8: {error}") from error
        rules.append((f"{folder}/".replace("//", "/"), spec))
    return rules


def _is_ignored(path: str, rules: Rules) -> bool:
    """True if the innermost file that has a pattern for this path ignores it."""
    verdicts = (spec.check_file(path[len(folder) :]).include for folder, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)
