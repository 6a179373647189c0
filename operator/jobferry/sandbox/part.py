"""What the parts of a sandbox have in common."""

import abc
import contextlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from jobferry.sandbox import ports
from jobferry.sandbox.commands import Argv
from jobferry.sandbox.daemon import Daemon
from jobferry.sandbox.directories import unused_directory
from jobferry.sandbox.errors import Unavailable


class Part(abc.ABC):
    """A group of daemons, as a context manager: ready on entry, gone on exit or after a failed start."""

    directory: Path
    """Its own subdirectory of the sandbox's, with configuration and logs."""

    def __init__(self, sandbox_directory: Path, name: str) -> None:
        self.sandbox_directory = sandbox_directory.resolve()
        self.daemons: dict[str, Daemon] = {}
        self._directory_name = name
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if sys.platform != "linux":
            raise Unavailable("it needs Linux")
        self.directory = unused_directory(self.sandbox_directory, self._directory_name)
        try:
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @abc.abstractmethod
    def _start(self) -> None:
        """Start the daemons and wait until they serve."""

    def _reserve_port(self) -> int:
        """Return a free port, which stays reserved until this part ends."""
        return int(self._cleanup.enter_context(ports.reserve()).getsockname()[1])

    def _start_daemon(
        self,
        name: str,
        argv: Argv,
        *,
        env: Mapping[str, str] | None = None,
        ready: Callable[[], bool] = lambda: True,
        workers: str | None = None,
    ) -> Daemon:
        """Start a daemon that ends with this part, and wait until it is ready."""
        daemon = Daemon(name, argv, directory=self.directory, env=env, ready=ready, workers=workers)
        self._cleanup.callback(daemon.close)
        self.daemons[name] = daemon
        daemon.start()
        return daemon
