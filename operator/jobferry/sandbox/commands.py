"""Building command lines, and running short commands."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from jobferry.sandbox.errors import SandboxError, last_lines

Argv = Sequence[str | Path]

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# Ends a hang; no command of the sandbox's comes near it.
TIMEOUT = 600


def after_script(script: str) -> list[str]:
    """Return a command prefix that runs a shell script and then becomes the command, with the same pid."""
    return ["/bin/sh", "-ec", f'{script}\nexec "$@"', "sh"]


def environment(own: Mapping[str, str] | None) -> dict[str, str]:
    """Build a command's environment.

    Of the caller's variables, only Go's memory setting and AWS's opt-out are passed on.
    """
    passed = {name: os.environ[name] for name in ("GOGC", "AWS_EC2_METADATA_DISABLED") if name in os.environ}
    return {"PATH": SYSTEM_PATH, **passed, **(own or {})}


def run(
    argv: Argv, env: Mapping[str, str] | None = None, *, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    """Run a command with a clean environment, and capture its output. A failure is returned, not raised."""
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
    """Run a command that has to succeed, and return its standard output."""
    result = run(argv, env, stdin=stdin)
    if result.returncode:
        raise SandboxError(f"{Path(argv[0]).name} failed: {last_lines(result.stderr or result.stdout)}")
    return result.stdout
