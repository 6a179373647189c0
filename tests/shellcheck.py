"""Runs Debian's ShellCheck on every shell file of the repository: `python -m tests.shellcheck`."""

import subprocess
import sys
from pathlib import Path

from jobferry import sandbox
from jobferry.sandbox import debian

ROOT = Path(__file__).parent.parent

if __name__ == "__main__":
    scripts = [
        path for top in ("operator", "manifests", "tests") for path in sorted(ROOT.glob(f"{top}/**/*.sh"))
    ]
    with sandbox.workspace() as directory:
        programs = debian.unpack("shellcheck", ["shellcheck"], directory / "programs")
        check = [programs.program("shellcheck"), *sys.argv[1:]]
        # A fragment has no first line that would name its shell.
        fragments = [path for path in scripts if not path.read_text().startswith("#!")]
        runs = (
            [*check, "--shell=sh", *fragments],
            [*check, ROOT / ".ci/run", *sorted({*scripts} - {*fragments})],
        )
        sys.exit(
            max(subprocess.run(argv, env=programs.env | {"LC_ALL": "C.UTF-8"}).returncode for argv in runs)
        )
