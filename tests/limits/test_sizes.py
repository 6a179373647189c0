"""Sizes within docs/reference/limits.md are taken, and larger ones refused, under a cap on memory and CPU."""

import json
import subprocess
import sys
from pathlib import Path

from tests.limits.cases import CASES


def test_each_size_is_taken_or_refused_within_the_cap():
    argv = [sys.executable, "-m", "tests.limits.cases"]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    answers = dict(map(json.loads, done.stdout.splitlines()))
    assert done.returncode == 0, f"after {list(answers)[-1:]}: {done.stderr}"
    assert {name: answers[name] for name, (_, words) in CASES.items() if words not in answers[name]} == {}
