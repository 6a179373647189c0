"""Leader election. It spares the sites a second set of workers; running once does not depend on it."""

import asyncio
import contextlib
import logging
import secrets
import socket
from datetime import UTC, datetime
from typing import NoReturn

from jobferry.kube.client import LEASES, Api, ApiError, Object
from jobferry.kube.health import Health

DURATION = 15
# The leader stops this long after it sent its last good renewal, well before a standby may take over.
RENEW_DEADLINE = 10
_RENEW_PAUSE = 2
_STANDBY_PAUSE = 0.5
_RELEASE_TIMEOUT = 2
_ADDRESS = "jobferry.dev/address"
_LINK = "lease"

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """This replica no longer holds the Lease, and must stop acting."""


class Lease:
    """Acquires, renews and releases the Lease that makes one replica the leader.

    Times are taken from this process's steady clock, never from another's wall clock.
    """

    def __init__(self, api: Api, name: str, health: Health) -> None:
        self._api, self._name, self._health = api, name, health
        self._path = LEASES.path(api.namespace, name)
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._clock = asyncio.get_running_loop().time
        self._seen: Object | None = None
        self._seen_at = self._renewed_at = self._clock()
        self._address = self._complaint = ""
        health.expect(_LINK)

    @property
    def leaders_address(self) -> str | None:
        """The address of the leader's HTTP server, or None unless another replica leads."""
        if not self._seen or self._holder() in (None, self._identity):
            return None
        return self._seen["metadata"].get("annotations", {}).get(_ADDRESS) or None

    async def acquire(self, address: str) -> None:
        """Wait until this replica holds the Lease, and publish `address` on it for the standbys."""
        self._address, announced = address, None
        while True:
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(RENEW_DEADLINE):
                    if await self._try():
                        return log.info("This replica holds Lease %s", self._name)
            if self._holder() not in (announced, None, self._identity):
                log.info("Standing by while %s leads", announced := self._holder())
            await asyncio.sleep(_STANDBY_PAUSE)

    async def keep(self) -> NoReturn:
        """Renew the Lease until that fails for too long or another replica has it, then raise `LeaseLost`."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(self._renewed_at + RENEW_DEADLINE) as deadline:
                while self._holder() == self._identity:
                    await asyncio.sleep(_RENEW_PAUSE)
                    with contextlib.suppress(ApiError):
                        if not await self._try():
                            break
                    deadline.reschedule(self._renewed_at + RENEW_DEADLINE)
            raise LeaseLost(f"Lease {self._name} has gone to {self._holder()}, so this replica stops")
        raise LeaseLost(
            f"Lease {self._name} could not be renewed for {RENEW_DEADLINE} s, so this replica stops"
        )

    async def release(self) -> None:
        """Give the Lease up if possible, so that a standby need not wait for it to expire."""
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RELEASE_TIMEOUT):
                await self._look()
                if self._holder() == self._identity:
                    await self._write({"holderIdentity": None})

    def _holder(self) -> str | None:
        return (self._seen or {}).get("spec", {}).get("holderIdentity") or None

    async def _look(self) -> None:
        """Read the Lease, and note the time if it has changed. Its expiry counts from that time."""
        latest = await self._api.get(self._path)
        if (latest or {}).get("spec") != (self._seen or {}).get("spec"):
            self._seen_at = self._clock()
        self._seen = latest

    async def _try(self) -> bool:
        """Call `_take`, report the result to the probes, and log each new kind of failure once."""
        good, complaint = False, ""
        try:
            held, good = await self._take(), True
            return held
        except ApiError as error:
            good = error.status == 409
            complaint = "" if good else str(error)
            raise
        finally:
            self._health.report(_LINK, good=good)
            if complaint not in ("", self._complaint):
                log.warning("Lease %s cannot be had: %s", self._name, complaint)
            self._complaint = complaint

    async def _take(self) -> bool:
        """Take or renew the Lease unless another replica's is still valid. True if this one holds it."""
        began = self._clock()
        await self._look()
        before = (self._seen or {}).get("spec", {})
        lasts = self._clock() - self._seen_at < before.get("leaseDurationSeconds", DURATION)
        if self._holder() not in (None, self._identity) and lasts:
            return False
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        spec: Object = {"holderIdentity": self._identity, "leaseDurationSeconds": DURATION, "renewTime": now}
        if self._holder() != self._identity:
            spec |= {"acquireTime": now, "leaseTransitions": before.get("leaseTransitions", -1) + 1}
        await self._write(spec)
        self._renewed_at = began
        return self._holder() == self._identity

    async def _write(self, spec: Object) -> None:
        """Create or update the Lease, or fail with 409 if another replica was quicker."""
        metadata: Object = {"name": self._name, "annotations": {_ADDRESS: self._address}}
        if self._seen:
            metadata["resourceVersion"] = self._seen["metadata"]["resourceVersion"]
            self._seen = await self._api.merge(self._path, {"metadata": metadata, "spec": spec})
        else:
            body = {"metadata": metadata, "spec": spec}
            self._seen = await self._api.create(LEASES.path(self._api.namespace), body)
