"""One SSH connection to a login node, through its jump hosts, and when a new one may be tried."""

import asyncio
import time
from dataclasses import dataclass
from typing import Self

from jobferry.api.ssh import Ssh
from jobferry.errors import BackendError, NotReadyReason
from jobferry.transport.allowed_hosts import AllowedHosts
from jobferry.transport.base import Transport
from jobferry.transport.login import FailedLogin
from jobferry.transport.prompts import Person
from jobferry.transport.restraint import Restraint
from jobferry.transport.route import Chain, ReadSecret, Route
from jobferry.transport.sessions import SessionPool

# After the first failed login, the second, and any later one. fail2ban's default bans at five in ten minutes.
LOGIN_PAUSES = (60, 600, 3600)
# All who ask within this time share one failed connection.
CONNECT_PAUSE = 1
IDLE_SECONDS = 60
"""How long the connection of a namespace's account stays open without a session."""


@dataclass(frozen=True)
class _Pause:
    """A time without logins, and the failure that caused it."""

    error: BackendError
    until: float
    secret_name: str
    """A change of this Secret ends it."""


class SshTransport(Transport):
    """Runs commands over one SSH connection, which it opens when it is first needed."""

    def __init__(
        self,
        target: Ssh,
        read_secret: ReadSecret,
        allowed: AllowedHosts | None = None,
        restraint: Restraint | None = None,
    ) -> None:
        """With a `restraint` it is one of a site's many accounts, and hangs up when it is idle."""
        self._address, self._restraint = target.address, restraint
        self._route = Route(target, read_secret, allowed)
        self._chain = Chain()
        self._sessions: SessionPool | None = None
        self._login: asyncio.Task[SessionPool] | None = None
        self._is_attended = False
        """A person is answering the prompts of `_login`."""
        self._pause: _Pause | None = None
        self._failed_logins = self._commands = 0
        self._owners = 1
        self._idle_timer: asyncio.TimerHandle | None = None
        self._watch: asyncio.Task[None] | None = None

    @property
    def is_connected(self) -> bool:
        return self._sessions is not None and not self._sessions.connection.is_closed()

    @property
    def has_spare_sessions(self) -> bool:
        return self._sessions is not None and not self._sessions.has_met_limit

    async def run(self, command: str, stdin: bytes) -> bytes:
        self._commands += 1
        try:
            return await (await self._connected()).run(command, stdin)
        except BackendError as error:
            if error.reason is NotReadyReason.SESSION_REFUSED:
                self.reset()
            raise
        finally:
            self._commands -= 1
            self._start_idle_timer()

    async def can_idle(self) -> bool:
        return await (await self._connected()).plentiful()

    async def changed(self) -> bool:
        return await self._route.changed()

    async def log_in(self, person: Person) -> None:
        if self._is_attended:
            raise BackendError(
                NotReadyReason.LOGIN_REQUIRED,
                "Somebody else is logging in to this backend. One left open ends within four minutes",
            )
        self._is_attended = True
        try:
            if self._login and not self._login.done():
                await asyncio.wait([self._login])
            if not self.is_connected:
                self._login = asyncio.create_task(self._log_in(person))
                await self._login
        finally:
            self._is_attended = False

    def shared(self) -> Self:
        self._owners += 1
        return self

    def reset(self) -> None:
        """Hang up, and go on with the next login node. A connection that took a person's answers stays."""
        if self.needs_person and self._sessions:
            self._sessions = SessionPool(self._sessions.connection, self._chain.address)
        elif not self._is_attended:
            self._give_up()
            self._route.try_another_node()

    async def close(self) -> None:
        self._owners -= 1
        if self._owners <= 0:
            self._give_up()

    def _give_up(self) -> None:
        if self._login:
            self._login.cancel()
        self._hang_up()

    def _hang_up(self) -> None:
        for waiter in (self._watch, self._idle_timer):
            if waiter:
                waiter.cancel()
        self._sessions = self._watch = self._idle_timer = None
        self._chain.hang_up()

    def _start_idle_timer(self) -> None:
        def ring() -> None:
            if not (self._commands or self.needs_person or self._is_attended):
                self._hang_up()

        if self._idle_timer:
            self._idle_timer.cancel()
        if self._restraint and self._sessions:
            self._idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, ring)

    async def _connected(self) -> SessionPool:
        """Return the open connection's sessions, or wait for the one login that all callers share."""
        if self._sessions and self.is_connected:
            return self._sessions
        if self._is_attended:
            raise self._login_required()
        # Callers share one login and its failure, since a site counts every failed one.
        if self._login is None or self._login.done():
            self._login = asyncio.create_task(self._log_in(None))
        login = self._login
        await asyncio.wait([login])
        if login.cancelled():
            raise BackendError(NotReadyReason.UNREACHABLE, f"The login to {self._address} was given up")
        return login.result()

    async def _log_in(self, person: Person | None) -> SessionPool:
        """Open the connection. Without a person, it does not try during a pause, or where one is needed."""
        self._hang_up()
        changed = await self._route.read_secrets()
        if self._pause and (self._pause.secret_name in changed or time.monotonic() >= self._pause.until):
            self._pause = None
        if not person and self.needs_person:
            raise self._login_required()
        if not person and self._pause:
            raise BackendError(self._pause.error.reason, str(self._pause.error))
        await self._route.check()
        if not person and self._route.lacks_credentials:
            raise self._login_required()
        if self._restraint:
            await self._restraint.before_login()
        try:
            self._chain = await self._route.open(person, self.same_site_check)
        except BackendError as error:
            self._note_failure(error, is_own=person is None)
            raise
        self._failed_logins, self._pause, self.needs_person = 0, None, self._chain.needed_person
        self._sessions = SessionPool(self._chain.connections[-1], self._chain.address)
        if self.needs_person:
            self._watch = asyncio.create_task(self._report_loss(self._sessions))
        self._start_idle_timer()
        return self._sessions

    async def _report_loss(self, sessions: SessionPool) -> None:
        await sessions.connection.wait_closed()
        if self.on_change:
            self.on_change()

    def _login_required(self) -> BackendError:
        return BackendError(
            NotReadyReason.LOGIN_REQUIRED,
            f"There is no connection to {self._address}, and only `jobferry login` can open one."
            " Jobs on the site run on",
        )

    def _note_failure(self, error: BackendError, *, is_own: bool) -> None:
        """Start a pause after a login of the operator's own. It grows with each that the site counts."""
        counted = isinstance(error, FailedLogin)
        # Finding out that a person is needed must not use up that person's tries.
        if counted and self._restraint and error.reason is not NotReadyReason.ONE_TIME_PASSWORD:
            self._restraint.failed(error)
        if is_own:
            seconds = (
                LOGIN_PAUSES[min(self._failed_logins, len(LOGIN_PAUSES) - 1)] if counted else CONNECT_PAUSE
            )
            self._failed_logins += counted
            self._pause = _Pause(error, time.monotonic() + seconds, self._route.current_secret)
