"""The sessions of one SSH connection, of which a site may allow as few as one."""

import asyncio
import contextlib

import asyncssh

from jobferry.errors import BackendError, NotReadyReason
from jobferry.transport.base import read_reply

# sshd allows ten sessions a connection by default.
MAX_SESSIONS = 8
# sshd frees a session a moment after it ends, and an abandoned one only when its command does.
_PAUSES = (0.01, 0.05, 0.2, 0.5, 1, 2, 5)


class SessionPool:
    """Runs commands in the sessions of one connection, and learns how many the site allows at once."""

    def __init__(self, connection: asyncssh.SSHClientConnection, address: str) -> None:
        self.connection, self._address = connection, address
        self._limit = MAX_SESSIONS
        self._slots = asyncio.Semaphore(MAX_SESSIONS)
        self._probed = False

    async def run(self, command: str, stdin: bytes) -> bytes:
        """Run a command once a session is free, and return its output."""
        while True:
            await self._slots.acquire()
            refused = False
            try:
                if process := await self._open(command):
                    return await self._talk(process, stdin)
                refused = True
            except (OSError, asyncssh.Error) as error:
                message = f"The link to {self._address} broke: {error}"
                raise BackendError(NotReadyReason.UNREACHABLE, message) from error
            finally:
                # A slot that the site refuses is not given back, so their number falls to what it allows.
                if not refused:
                    self._slots.release()

    async def plentiful(self) -> bool:
        if not self._probed:
            self._probed = True
            # Two waits for hints can overlap, and must leave a session for the rest.
            await asyncio.gather(*(self.run("true", b"") for _ in range(3)))
        return not self.has_met_limit

    @property
    def has_met_limit(self) -> bool:
        return self._limit < MAX_SESSIONS

    async def _open(self, command: str) -> asyncssh.SSHClientProcess[bytes] | None:
        """Open a session, or lower the limit and return None if the site allows no further one.

        No script has been sent yet, so another try is safe.
        """
        for pause in _PAUSES:
            try:
                return await self.connection.create_process(command, encoding=None, stderr=asyncssh.STDOUT)
            except asyncssh.ChannelOpenError:
                if self.connection.is_closed():
                    raise
            if self._limit > 1:
                self._limit -= 1
                return None
            await asyncio.sleep(pause)
        raise BackendError(
            NotReadyReason.SESSION_REFUSED, f"{self._address} takes the login, but opens no session"
        )

    async def _talk(self, process: asyncssh.SSHClientProcess[bytes], stdin: bytes) -> bytes:
        """Send a session its input, read its output, and close it."""
        try:
            # A command can end before it is fed, and then its output says more than this error.
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(stdin)
                process.stdin.write_eof()
            reply = await read_reply(process.stdout)
        finally:
            process.close()
        if self.has_met_limit:
            await process.wait_closed()
        return reply
