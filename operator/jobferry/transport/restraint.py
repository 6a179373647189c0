"""Keeps the accounts of one site from harming each other, since all of them come from one address."""

import asyncio
from collections import deque

from jobferry import clock
from jobferry.errors import BackendError

# sshd begins to drop connections once ten are logging in.
_LOGIN_GAP = 0.25
# fail2ban's default bans an address at five failed logins in ten minutes.
_FAILURES, _WINDOW = 3, 600


class LoginPacer:
    """Spaces out the logins of one site's accounts."""

    def __init__(self) -> None:
        self._next = 0.0

    async def turn(self) -> None:
        now = clock.monotonic()
        start = max(now, self._next)
        self._next = start + _LOGIN_GAP
        await asyncio.sleep(start - now)


class Restraint:
    """Limits one account's failed logins, however often its Secret is changed."""

    def __init__(self, pacer: LoginPacer) -> None:
        self._pacer = pacer
        self._failures: deque[tuple[float, BackendError]] = deque(maxlen=_FAILURES)

    async def before_login(self) -> None:
        """Wait for the account's turn. Raises `BackendError` if it has failed too often of late."""
        if len(self._failures) == _FAILURES and clock.monotonic() < self._failures[0][0] + _WINDOW:
            last = self._failures[-1][1]
            raise BackendError(
                last.reason,
                f"{last}. After {_FAILURES} failed logins, the next waits for up to {_WINDOW // 60} minutes,"
                " so that the site does not ban the address that all namespaces share",
            )
        await self._pacer.turn()

    def failed(self, error: BackendError) -> None:
        self._failures.append((clock.monotonic(), error))
