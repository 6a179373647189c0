"""What a transport does, and the one that runs commands beside the operator."""

import asyncio
import contextlib
import os
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable
from shlex import quote
from typing import Protocol, Self

from jobferry.errors import BackendError, NotReadyReason
from jobferry.transport.prompts import Person

# A listing of 100,000 jobs takes about a fifth of this.
MAX_REPLY = 64 * 2**20


class Transport(ABC):
    """Runs command lines on a site. The defaults suit one that has no connection."""

    after_profile = ":"
    """Shell lines that follow the login profile."""
    needs_person = False
    """The latest login took a person's answers, so no other is tried without one."""
    same_site_check = ""
    """A command line that must succeed on an alternate login node, before that is used."""
    on_change: Callable[[], None] | None = None
    """Called when a connection that needs a person has been lost."""

    @abstractmethod
    async def run(self, command: str, stdin: bytes) -> bytes:
        """Run a command line, and return both of its streams, perhaps cut off.

        Cancelling ends the session.
        """

    @property
    def is_connected(self) -> bool:
        return False

    @property
    def has_spare_sessions(self) -> bool:
        """False if the site limits its sessions, so that several at once would hold up the polls."""
        return True

    async def can_idle(self) -> bool:
        """True if a command may sit waiting without holding up the others."""
        return True

    async def changed(self) -> bool:
        """True if its credentials differ from those that it last tried."""
        return False

    async def log_in(self, person: Person) -> None:
        """Log in with a person's answers to the hosts' prompts. Raises `BackendError`."""
        raise BackendError(NotReadyReason.INVALID, "The backend does not use SSH, so it has no login")

    def shared(self) -> Self:
        """Return it for one more backend. It closes once each has closed it."""
        return self

    def reset(self) -> None:  # noqa: B027
        """Start afresh after a command has hung."""

    async def close(self) -> None:  # noqa: B027
        """Let go of the connection."""


class ByteStream(Protocol):
    """The output of a process, local or remote."""

    async def read(self, n: int, /) -> bytes: ...


async def read_reply(reader: ByteStream) -> bytes:
    """Read a stream to its end. Raises `BackendError` if it is longer than `MAX_REPLY`."""
    reply = bytearray()
    while chunk := await reader.read(2**16):
        reply += chunk
        if len(reply) > MAX_REPLY:
            raise BackendError(
                NotReadyReason.UNREADABLE_REPLY, f"The site sent more than {MAX_REPLY >> 20} MiB"
            )
    return bytes(reply)


class LocalTransport(Transport):
    """Runs commands on the operator's own machine."""

    def __init__(self) -> None:
        # /etc/profile resets PATH, and the operator's own is how people point it at a scheduler.
        self.after_profile = f"PATH=$PATH:{quote(os.environ.get('PATH', os.defpath))}"

    async def run(self, command: str, stdin: bytes) -> bytes:
        process = await asyncio.create_subprocess_shell(
            command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(stdin)
            process.stdin.close()
            return await read_reply(process.stdout)
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            # wait() takes the pipe's end too, which a full buffer would keep unseen.
            while await process.stdout.read(2**16):
                pass
            raise
        finally:
            await process.wait()
