"""Packs a function with its calls for the site, and unpacks what the worker leaves there."""

import pickle
import secrets
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import cloudpickle

from jobferry.client.errors import JobFailed, JobferryError
from jobferry.client.executor import worker

Calls = Sequence[tuple[Sequence[Any], Mapping[str, Any]]]
"""The arguments of the calls that one task makes."""

FOLDER = "jobferry-call"
ARGUMENTS = (f"{FOLDER}/worker.py", f"{sys.version_info.major}.{sys.version_info.minor}")


class RemoteTraceback(Exception):
    """The traceback of an exception that was raised on the site. It is that exception's cause."""


def write(folder: Path, function: Callable[..., object], tasks: Sequence[Calls]) -> None:
    """Fill a folder with all that the worker needs. The file `calls` begins with each task's offset."""
    (folder / "function").write_bytes(cloudpickle.dumps(function))
    pickles = [cloudpickle.dumps(calls) for calls in tasks]
    offsets = accumulate(map(len, pickles[:-1]), initial=8 * len(pickles))
    with (folder / "calls").open("wb") as file:
        file.writelines([*(offset.to_bytes(8) for offset in offsets), *pickles])
    # With a digest of its own, it can be removed whatever other calls are under way.
    (folder / "id").write_text(secrets.token_hex(16))
    shutil.copyfile(worker.__file__, folder / "worker.py")
    (folder / "cloudpickle").mkdir()
    for module in Path(cloudpickle.__file__).parent.glob("*.py"):
        shutil.copyfile(module, folder / "cloudpickle" / module.name)


def values_in(result: bytes | None, failure: JobFailed | None) -> list[Any]:
    """Return what a task's calls have returned, or raise what one has raised. `failure` is the job's own."""
    if result is None:
        raise failure or JobFailed("The job has succeeded, but the site does not have its result")
    kind, value, text = pickle.loads(result)
    if kind == "mismatch":
        raise JobferryError(text)
    if kind == "raised":
        raise _exception(value, text) from RemoteTraceback(f"\n{text}")
    if failure:
        raise failure
    values: list[Any] = pickle.loads(value)
    return values


def _exception(value: bytes, text: str) -> BaseException:
    """Return the remote exception, or a stand-in if it cannot be made here or would end this program."""
    try:
        error = pickle.loads(value)
        if isinstance(error, tuple):
            kind, args, attributes = error
            error = kind.__new__(kind, *args)
            vars(error).update(attributes)
    except Exception:
        error = None
    return error if isinstance(error, Exception) else JobFailed(text.strip().rpartition("\n")[2], "Error")
