"""One SSH connection to a login node, through its jump hosts, and when a new one may be tried."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

from jobferry.api.backend import Ssh
from jobferry.errors import BackendError, NotReadyReason
from jobferry.transport.allowed_hosts import AllowedHosts
from jobferry.transport.credentials import Credentials, Secret
from jobferry.transport.login import Connection, FailedLogin, host_keys, log_in
from jobferry.transport.sessions import SessionPool

# After the first failed login, the second, and any later one. fail2ban's default bans at five in ten minutes.
LOGIN_PAUSES = (60, 600, 3600)
# All who ask within this time share one failed connection.
CONNECT_PAUSE = 1


@dataclass(frozen=True)
class _Pause:
    """A time without logins, and the failure that caused it."""

    error: BackendError
    until: float
    secret_name: str
    """A change of this Secret ends it."""


class SshTransport:
    """Runs commands over one SSH connection, which it opens when it is first needed."""

    after_profile = ":"

    def __init__(
        self,
        target: Ssh,
        read_secret: Callable[[str], Awaitable[Secret | None]],
        allowed: AllowedHosts | None = None,
    ) -> None:
        self._target, self._read_secret, self._allowed = target, read_secret, allowed
        self._secrets: dict[str, Secret] = {}
        self._credentials: dict[str, Credentials] = {}
        self._connections: list[Connection] = []
        self._sessions: SessionPool | None = None
        self._login: asyncio.Task[SessionPool] | None = None
        self._pause: _Pause | None = None
        self._failed_logins = 0

    async def run(self, command: str, stdin: bytes) -> bytes:
        return await (await self._connected()).run(command, stdin)

    async def can_idle(self) -> bool:
        return await (await self._connected()).plentiful()

    async def changed(self) -> bool:
        for name in self._target.secret_names:
            if await self._read_secret(name) not in (None, {}, self._secrets.get(name)):
                return True
        return False

    async def close(self) -> None:
        if self._login:
            self._login.cancel()
        self._hang_up()

    def _hang_up(self) -> None:
        self._sessions = None
        while self._connections:
            self._connections.pop().abort()

    async def _connected(self) -> SessionPool:
        """Return the open connection's sessions, or wait for the one login that all callers share."""
        if self._sessions and not self._sessions.connection.is_closed():
            return self._sessions
        # Callers share one login and its failure, since a site counts every failed one.
        if self._login is None or self._login.done():
            self._login = asyncio.create_task(self._log_in())
        login = self._login
        await asyncio.wait([login])
        if login.cancelled():
            raise BackendError(
                NotReadyReason.UNREACHABLE, f"The login to {self._target.address} was given up"
            )
        return login.result()

    async def _log_in(self) -> SessionPool:
        """Log in to each hop in turn, unless a pause is in force."""
        self._hang_up()
        hops, ways = self._target.hops, []
        await self._read_secrets()
        if self._pause and time.monotonic() < self._pause.until:
            raise BackendError(self._pause.error.reason, str(self._pause.error))
        # No host is contacted while a later one is bound to fail.
        for number, hop in enumerate(hops):
            with self._naming(number):
                ways.append(await self._allowed.ways_to(hop.host) if self._allowed else [hop.host])
                host_keys(hop)
                (await self._unlocked(hop.secret_name)).check_dates()
        for number, hop in enumerate(hops):
            through = self._connections[-1] if number else None
            with self._pausing(hop.secret_name), self._naming(number):
                credentials = self._credentials[hop.secret_name]
                self._connections.append(await log_in(hop, ways[number], credentials, through))
        self._failed_logins = 0
        self._sessions = SessionPool(self._connections[-1], self._target.address)
        return self._sessions

    async def _read_secrets(self) -> None:
        """Read each hop's Secret. A changed one ends the pause that its failure caused."""
        for number, hop in enumerate(self._target.hops):
            name = hop.secret_name
            with self._naming(number):
                secret = await self._read_secret(name)
            # A Secret that is deleted along with the jobs is still needed to cancel them.
            if secret and secret != self._secrets.get(name):
                self._secrets[name] = secret
                self._credentials.pop(name, None)
                if self._pause and self._pause.secret_name == name:
                    self._pause = None

    async def _unlocked(self, name: str) -> Credentials:
        if name not in self._credentials:
            self._credentials[name] = await asyncio.to_thread(
                Credentials.of, name, self._secrets.get(name, {})
            )
        return self._credentials[name]

    @contextlib.contextmanager
    def _naming(self, number: int) -> Iterator[None]:
        """Say which jump host an error is about. `doctor` reads that."""
        try:
            yield
        except BackendError as error:
            if number == len(self._target.jump_hosts):
                raise
            raise type(error)(error.reason, f"ssh.jumpHosts[{number}]: {error}") from error

    @contextlib.contextmanager
    def _pausing(self, secret_name: str) -> Iterator[None]:
        """Start a pause if the login fails. It grows with each failure that the site counts against us."""
        try:
            yield
        except BackendError as error:
            self._hang_up()
            seconds: float = CONNECT_PAUSE
            if isinstance(error, FailedLogin):
                seconds = LOGIN_PAUSES[min(self._failed_logins, len(LOGIN_PAUSES) - 1)]
                self._failed_logins += 1
            self._pause = _Pause(error, time.monotonic() + seconds, secret_name)
            raise
