"""Building command lines, and running short commands."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from jobferry.sandbox.errors import SandboxError, last_words

Argv = Sequence[str | Path]

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# Ends a hang; no command of the sandbox's comes near it.
TIMEOUT = 600


def after_script(script: str) -> list[str]:
    """A prefix for a command line: run the shell script, then become the command, with the same pid."""
    return ["/bin/sh", "-ec", f'{script}\nexec "$@"', "sh"]


def environment(own: Mapping[str, str] | None) -> dict[str, str]:
    """Of the caller's variables, only Go's memory setting and AWS's opt-out are passed on."""
    passed = {name: os.environ[name] for name in ("GOGC", "AWS_EC2_METADATA_DISABLED") if name in os.environ}
    return {"PATH": SYSTEM_PATH, **passed, **(own or {})}


def run(
    argv: Argv, env: Mapping[str, str] | None = None, *, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            argv,
            env=environment(env),
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise SandboxError(f"{argv[0]} did not end within {TIMEOUT} s") from None


def output(argv: Argv, env: Mapping[str, str] | None = None, *, stdin: str = "") -> str:
    """The standard output of a command that has to succeed."""
    result = run(argv, env, stdin=stdin)
    if result.returncode:
        raise SandboxError(f"{Path(argv[0]).name} failed: {last_words(result.stderr or result.stdout)}")
    return result.stdout
