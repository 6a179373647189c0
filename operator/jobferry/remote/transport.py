"""What a transport does, and the one that runs commands beside the operator."""

import asyncio
import contextlib
import os
import signal
from shlex import quote
from typing import Protocol

from jobferry.errors import BackendError, Trouble

# A listing of 100,000 jobs takes about a fifth of this.
MAX_REPLY = 64 * 2**20


class Transport(Protocol):
    after_profile: str
    """Shell lines that follow the login profile."""

    async def run(self, command: str, stdin: bytes) -> bytes:
        """Both output streams of a command line, perhaps cut off. Cancelling ends the session."""

    async def can_idle(self) -> bool:
        """Whether a command may sit waiting without holding up the others."""

    async def changed(self) -> bool:
        """Whether its credentials differ from those that it last tried."""

    async def close(self) -> None: ...


class Reader(Protocol):
    async def read(self, n: int, /) -> bytes: ...


async def read_reply(reader: Reader) -> bytes:
    reply = bytearray()
    while chunk := await reader.read(2**16):
        reply += chunk
        if len(reply) > MAX_REPLY:
            raise BackendError(Trouble.UNREADABLE_REPLY, f"The site sent more than {MAX_REPLY >> 20} MiB")
    return bytes(reply)


class LocalTransport:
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
