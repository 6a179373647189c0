"""`jobferry sandbox`."""

import contextlib
import importlib.util
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from jobferry.sandbox.stack import Stack

# The shell's exit codes.
CANNOT_EXECUTE = 126
NOT_FOUND = 127
SIGNALLED = 128

# How long an interrupted command has to end by itself, in seconds.
COMMAND_GRACE = 5


class _Interrupted(KeyboardInterrupt):
    """Raised in the main thread by a signal that ends the sandbox."""

    def __init__(self, number: int) -> None:
        self.number = number


def sandbox(
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="-- COMMAND",
            help="Run this with kubectl pointed at the sandbox, then stop and exit with its code.",
            show_default=False,
        ),
    ] = None,
    accounting: Annotated[
        bool, typer.Option("--accounting", help="Give Slurm an accounting database, for sacct.")
    ] = False,
) -> None:
    """Start a private Kubernetes and Slurm, with the operator, until Ctrl-C.

    It needs no Docker and no cluster. Pods and memory limits need root.
    """
    if importlib.util.find_spec("jobferry.sandbox") is None:
        _fail("the container image has no sandbox. Run `pip install .` in jobferry's source to get one")
    if sys.platform != "linux":
        _fail("the sandbox needs Linux")
    # The sandbox brings its own kubectl.
    if command and command[0] != "kubectl" and not shutil.which(command[0]):
        _fail(f"{command[0]}: command not found", NOT_FOUND)

    from jobferry.sandbox import SandboxError, stack

    _interrupt_on_signals()
    try:
        with stack.running(accounting=accounting, say=_say) as started:
            try:
                code = _run(command, started) if command else _serve(started)
            finally:
                _ignore_signals()
    except _Interrupted as interruption:
        code = SIGNALLED + interruption.number if command else 0
    except (SandboxError, OSError) as error:
        _fail(str(error))
    raise typer.Exit(code)


def _serve(started: "Stack") -> NoReturn:
    """Say how to use the sandbox, and wait until a signal arrives or the operator ends."""
    from jobferry.sandbox import node, stack

    _say("\nThe sandbox is ready. In another terminal, run:\n")
    typer.echo(f"export KUBECONFIG={shlex.quote(str(started.control_plane.kubeconfig))}")
    typer.echo(f'export PATH={shlex.quote(str(started.control_plane.kubectl.parent))}:"$PATH"')
    _say("")
    if "slurm" in started.parts:
        _say(f"Slurm:        BatchBackend {stack.SLURM_BACKEND}")
    if "shell" in started.parts:
        _say(f"This machine: ClusterBatchBackend {stack.SHELL_BACKEND}")
    if "pods" in started.parts:
        _say(f"Pods:         ClusterBatchBackend {stack.POD_BACKEND}, image {node.IMAGE}")
    _say(f"Operator log: {started.operator.log}")
    _say("Ctrl-C stops the sandbox and deletes everything in it.")
    while started.operator.running:
        time.sleep(0.5)
    raise started.operator.failure("ended")


def _run(command: list[str], started: "Stack") -> int:
    """Run a command with kubectl pointed at the sandbox, and return its exit code as a shell would."""
    control_plane = started.control_plane
    env = {
        **os.environ,
        **control_plane.env,
        "PATH": f"{control_plane.kubectl.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        **started.env,
    }
    try:
        process = subprocess.Popen(command, env=env)
    except OSError as error:
        _fail(f"{command[0]}: {error.strerror}", CANNOT_EXECUTE)
    try:
        code = process.wait()
    except _Interrupted:
        _end_with_descendants(process.pid)
        raise
    if not started.operator.running:
        _say(f"jobferry: {started.operator.failure('ended')}")
    return code if code >= 0 else SIGNALLED - code


def _end_with_descendants(pid: int) -> None:
    """Send SIGTERM to a process and its descendants, and SIGKILL to those that stay."""
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        processes = [root, *root.children(recursive=True)]
        for number in (signal.SIGTERM, signal.SIGKILL):
            for process in processes:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
            _, processes = psutil.wait_procs(processes, timeout=COMMAND_GRACE)


def _ending_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]


def _interrupt_on_signals() -> None:
    def interrupt(number: int, _frame: object) -> None:
        _ignore_signals()
        raise _Interrupted(number)

    for number in _ending_signals():
        signal.signal(number, interrupt)


def _ignore_signals() -> None:
    """Ignore further signals, so that nothing cuts the clean-up short."""
    for number in _ending_signals():
        signal.signal(number, signal.SIG_IGN)


def _say(message: str) -> None:
    typer.echo(message, err=True)


def _fail(message: str, code: int = 1) -> NoReturn:
    _say(f"jobferry: {message}")
    raise typer.Exit(code)
