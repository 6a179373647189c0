"""Texts for the fuzzer to start from."""

import contextlib
import io
import json
from pathlib import Path
from unittest import mock

import pytest

from jobferry.api import indexes
from jobferry.transport.shell import Reply
from tests.fuzz.parsers import MARK
from tests.unit.builders import TOKEN

TESTS = Path(__file__).parents[1]
_REPORT = "error it failed\nresult count NDIK\nstaged\n"


def of(name):
    match name:
        case "job_files":
            files = json.loads((TESTS / "upgrade/samples/1/slurm-finished.json").read_text())["files"]
            heads = "".join(
                f"\n==> {Path(path).name} <==\n{text}".replace("outputs \n", "outputs Node\n")
                for path, text in files.items()
                if path.endswith(("claim", "exit"))
            )
            more = [f"{TOKEN}.1.end.7\n1 {TOKEN}\n", "cret and a secret\tsecret"]
            return [f"{heads}\n==> staged-outputs <==\n{_REPORT}", *more]
        case "frames":
            return ["".join(f"\n{MARK} {one}\n" for one in ("start 0", "out 0\na", "errors 1\nb", "end 0"))]
        case "sheet":
            return ["a,b\n1,2\n", 'sep=;\r\nTitle;\r\nSample ID;b\r\n"x;""y";2\r\n', "\ufeffa\tb\t\n1\t2\t\n"]
        case "directives":
            return [path.read_text() for path in (TESTS / "conversion/scripts").iterdir()]
        case "index_sets":
            return ["7,12-15", indexes.pack(indexes.of(range(0, 999, 3)))]
        case _:
            return _replies_in(TESTS / f"unit/test_{'host' if name == 'shell' else name}_replies.py")


def _replies_in(tests):
    """All that a driver's own tests give it to read, the recordings among it."""
    with (
        mock.patch.object(Reply, "__init__", autospec=True, side_effect=Reply.__init__) as made,
        contextlib.redirect_stdout(io.StringIO()),
    ):
        pytest.main([str(tests), "-m", "not hypothesis"])
    return {call.args[2] for call in made.call_args_list if len(call.args) > 2}
