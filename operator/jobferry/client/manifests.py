"""Builds BatchJobs from the options of `run`, and from batch scripts."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypedDict

from jobferry import sheets
from jobferry.api import names
from jobferry.api.units import format_duration
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import Reporter
from jobferry.errors import Refusal
from jobferry.kube.client import Object

Folder = str | os.PathLike[str]
Command = Sequence[str | os.PathLike[str] | float]

_MOST_ITEMS = 10_000


class Settings(TypedDict, total=False):
    """Where and how a job runs. Each sets the field of a spec that has the same name in camelCase."""

    backend: str | None
    resources: Mapping[str, str | float | None]
    time_limit: str | timedelta | None
    queue: str | None
    account: str | None
    image: str | None
    env: Mapping[str, object]
    native_args: Sequence[str]
    upload: Folder | None
    """A folder of this machine. The job starts in a copy of it."""
    parallelism: int | None
    """The most tasks of an array at once."""
    labels: Mapping[str, str]
    spec: Mapping[str, Any]
    """Further fields of the spec, as in a manifest. They are merged in, and win over the other options."""


class RunOptions(Settings, total=False):
    """The options of `Client.run`."""

    name: str | None
    working_dir: str | None
    array: int | None
    """The number of tasks."""
    items: Folder | Iterable[Mapping[str, object]] | None
    """A task for each row of a CSV or TSV file, or for each of these rows."""
    columns: Sequence[str] | None
    """The names of the columns of a file that has no header."""
    comment: str | None
    """What begins a line of the file that is no row. With an empty text, every line is one."""
    key: str | None
    pack: Mapping[str, object] | None
    """Runs an array's tasks inside a few allocations, as `spec.array.pack` does."""
    results: Mapping[str, str]
    """The paths of small files that hold results, by the results' names."""


def for_command(command: Command, options: RunOptions, upload: str | None, reporter: Reporter) -> Object:
    """Build a job that runs a command. `upload` is the digest of the folder that the options name."""
    if unknown := options.keys() - RunOptions.__optional_keys__:
        raise TypeError(f"There is no option {min(unknown)}")
    if isinstance(command, str) or not command:
        raise TypeError("The command must be a list of words, such as ['python', 'main.py']")
    if options.get("upload") and options.get("working_dir"):
        raise JobferryError(
            "An upload would replace files in the working folder; give only one of the two", 2
        )
    words, limit = [*map(str, command)], options.get("time_limit")
    spec: Object = {
        "backend": options.get("backend"),
        "command": words,
        "image": options.get("image"),
        "workingDir": options.get("working_dir"),
        "env": [{"name": name, "value": _text(value)} for name, value in options.get("env", {}).items()],
        "resources": dict(options.get("resources", {})),
        "timeLimit": format_duration(limit.total_seconds()) if isinstance(limit, timedelta) else limit,
        "queue": options.get("queue"),
        "account": options.get("account"),
        "nativeArgs": list(options.get("native_args", ())),
        "inputs": [{"path": ".", "upload": upload}] if upload else [],
        "outputs": [{"path": path, "result": name} for name, path in options.get("results", {}).items()],
        "array": _array(words, options, reporter),
    }
    more = options.get("spec", {})
    lists = {
        name: spec[name] + more[name] for name in ("env", "inputs", "outputs", "nativeArgs") if name in more
    }
    parts = {name: _given(spec[name]) | more[name] for name in ("resources", "array") if name in more}
    return job_of(
        _given(spec) | dict(more) | lists | parts, options.get("name"), _stem(words), options.get("labels")
    )


def job_of(spec: Object, name: str | None, stem: str, labels: Mapping[str, str] | None = None) -> Object:
    """Wrap a spec. Without a name, the API server makes one from `stem`."""
    prefix = re.sub("[^a-z0-9]+", "-", stem.lower())[:40].strip("-") or "job"
    metadata: Object = {"name": name} if name else {"generateName": f"{prefix}-"}
    metadata |= {"labels": dict(labels)} if labels else {}
    return {"apiVersion": names.API_VERSION, "kind": names.JOB, "metadata": metadata, "spec": spec}


def converted(
    text: bytes, file_name: str, backend: str | None, scheduler: str | None
) -> tuple[Object, list[str]]:
    """Return the BatchJob for a script, a Job or a Pod, and notes for its user."""
    from jobferry.conversion import manifest

    source = file_name or "standard input"
    try:
        return manifest.convert(text.decode(), name=Path(file_name).name, backend=backend, kind=scheduler)
    except UnicodeDecodeError as error:
        raise _not_utf8(source, error, "script") from error
    except Refusal as refusal:
        raise JobferryError(f"{source}: {refusal}") from refusal


def names_its_folder(script: str) -> bool:
    """True if a batch script has a directive with an absolute working folder."""
    from jobferry.conversion import source
    from jobferry.plan import native

    return any(one.option_spec == native.FOLDER for one in source.read(script, None).options)


def contents(file: Folder) -> bytes:
    try:
        return Path(file).expanduser().read_bytes()
    except OSError as error:
        raise JobferryError(f"Cannot read {file}: {error.strerror}") from error


def _not_utf8(source: Folder, error: UnicodeDecodeError, what: str) -> JobferryError:
    line = error.object.count(b"\n", 0, error.start) + 1
    return JobferryError(f"{source}: line {line} is not UTF-8; save the {what} as UTF-8")


def _stem(command: Sequence[str]) -> str:
    return command[0].rpartition("/")[2]


def _text(value: object) -> str:
    return "" if value is None else str(value)


def _array(command: Sequence[str], options: RunOptions, reporter: Reporter) -> Object:
    count, items, key = options.get("array"), options.get("items"), options.get("key")
    if count is not None and items is not None:
        raise JobferryError("Give a number of tasks or their rows, not both", 2)
    if items is None and (key or options.get("columns")):
        raise JobferryError("A key and columns need rows, as --items gives them", 2)
    if count is None and items is None:
        if options.get("pack"):
            raise JobferryError("Only an array can be packed; give a number of tasks or their rows", 2)
        return {}
    if isinstance(items, str | os.PathLike):
        key = key and sheets.variable_for(key, 1)
        sheet = _sheet(items, options, sheets.variables_in(command) | {key or ""})
        rows = sheet.rows
        reporter.say(sheet.note)
    else:
        given = [*(items or ())]
        if not all(isinstance(row, Mapping) for row in given):
            raise TypeError("Each of the items must be a dictionary, such as {'sample': 's1'}")
        rows = [{name: _text(value) for name, value in row.items()} for row in given]
    if items is not None and not 0 < len(rows) <= _MOST_ITEMS:
        raise JobferryError(
            f"There are {len(rows)} rows. Give 1 to {_MOST_ITEMS}, or use spec.array.itemsFrom"
        )
    limits = {"parallelism": options.get("parallelism"), "pack": dict(options.get("pack") or {})}
    return {"count": count, "items": rows, "key": key, **limits}


def _sheet(file: Folder, options: RunOptions, used: set[str]) -> sheets.Sheet:
    if (saved := contents(file)).startswith(b"PK\x03\x04"):
        raise JobferryError(f"{file} is a workbook or another zip file; save the sheet as CSV in UTF-8")
    try:
        return sheets.read(
            saved.decode(), columns=options.get("columns"), comment=options.get("comment"), used=used
        )
    except UnicodeDecodeError as error:
        raise _not_utf8(file, error, "sheet") from error
    except Refusal as refusal:
        advice = str(refusal).replace("itemsFrom.", "--")
        raise JobferryError(f"{file} cannot be used. {advice}") from refusal


def _given(fields: Object) -> Object:
    """Drop the fields that are unset or empty, at any depth."""
    inner = {name: _given(value) if isinstance(value, dict) else value for name, value in fields.items()}
    return {name: value for name, value in inner.items() if value not in (None, [], {})}
