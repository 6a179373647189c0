"""A server process that can be stopped, restarted and paused, and that never outlives the sandbox."""

import contextlib
import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import psutil

from jobferry.sandbox import keeper
from jobferry.sandbox.commands import Argv, environment
from jobferry.sandbox.errors import SandboxError, last_lines

# Generous, for a small machine that starts several sandboxes at once.
START_TIMEOUT = 180
STOP_TIMEOUT = 15


class Daemon:
    """A foreground server, whose output goes to NAME.log in the directory.

    `ready` tells whether it serves. `workers` starts the name of those child processes that are part of
    the server, such as one for each connection: they stop and pause with it.
    """

    def __init__(
        self,
        name: str,
        argv: Argv,
        *,
        directory: Path,
        env: Mapping[str, str] | None = None,
        ready: Callable[[], bool] = lambda: True,
        workers: str | None = None,
    ) -> None:
        self.name = name
        self.log = directory / f"{name}.log"
        self._command = {"argv": [str(word) for word in argv], "env": environment(env)}
        self._ready = ready
        self._workers = workers
        self._process: psutil.Process | None = None
        with self.log.open("ab") as log:
            self._keeper = subprocess.Popen(
                [sys.executable, "-P", "-m", keeper.__name__, directory, self.log],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.is_running()

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    def start(self) -> None:
        """Start the server unless it is running, and wait until it is ready."""
        if not self.running:
            assert self._keeper.stdin
            assert self._keeper.stdout
            self._process = None
            # Each of these failures leaves its cause in the log, which wait_until reports.
            with contextlib.suppress(BrokenPipeError, ValueError, psutil.NoSuchProcess):
                print(json.dumps(self._command), file=self._keeper.stdin, flush=True)
                self._process = psutil.Process(int(self._keeper.stdout.readline()))
        self.wait_until(self._ready)

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Wait for something that this server brings about."""
        deadline = time.monotonic() + START_TIMEOUT
        delay = 0.02
        while self.running:
            if condition():
                return
            if time.monotonic() > deadline:
                raise self.failure(f"was not ready after {START_TIMEOUT} s")
            time.sleep(delay)
            delay = min(delay * 1.5, 0.3)
        raise self.failure("ended")

    def failure(self, what: str) -> SandboxError:
        """Make an error that says `what` happened to the server, with the end of its log."""
        return SandboxError(f"{self.name} {what}: {last_lines(self.log.read_text(errors='replace'))}")

    def stop(self) -> None:
        """End the server in good order. The jobs that it started go on."""
        processes = self._processes()
        _signal(processes, signal.SIGTERM)
        _signal(processes, signal.SIGCONT)
        deadline = time.monotonic() + STOP_TIMEOUT
        while any(process.is_running() for process in processes):
            if time.monotonic() > deadline:
                _signal(processes, signal.SIGKILL)
            time.sleep(0.02)

    def kill(self) -> None:
        """End the server and all its jobs at once, as a power cut would."""
        keeper.kill_descendants(psutil.Process(self._keeper.pid))

    def pause(self) -> None:
        """Make the server hang: connections are accepted and get no answer."""
        _signal(self._processes(), signal.SIGSTOP)

    def resume(self) -> None:
        _signal(self._processes(), signal.SIGCONT)

    def close(self) -> None:
        """Kill everything, for good."""
        if self._keeper.returncode is None:
            self._keeper.communicate()

    def _processes(self) -> list[psutil.Process]:
        """Return the server's process and its workers, without the jobs that it started."""
        found = [self._process] if self._process and self.running else []
        if self._workers:
            for process in psutil.Process(self._keeper.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    if process not in found and process.name().startswith(self._workers):
                        found.append(process)
        return found


def _signal(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
