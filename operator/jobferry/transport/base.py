"""What a transport does, and the one that runs commands beside the operator."""

import asyncio
import contextlib
import os
import signal
from shlex import quote
from typing import Protocol

from jobferry.errors import BackendError, NotReadyReason

# A listing of 100,000 jobs takes about a fifth of this.
MAX_REPLY = 64 * 2**20


class Transport(Protocol):
    """Runs command lines on a site."""

    after_profile: str
    """Shell lines that follow the login profile."""

    async def run(self, command: str, stdin: bytes) -> bytes:
        """Run a command line, and return both of its streams, perhaps cut off.

        Cancelling ends the session.
        """

    async def can_idle(self) -> bool:
        """True if a command may sit waiting without holding up the others."""

    async def changed(self) -> bool:
        """True if its credentials differ from those that it last tried."""

    async def close(self) -> None: ...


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


class LocalTransport:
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

    async def can_idle(self) -> bool:
        return True

    async def changed(self) -> bool:
        return False

    async def close(self) -> None:
        """There is nothing to close between commands."""
