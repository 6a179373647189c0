"""One namespace's account on a shared site."""

import asyncio
import contextlib
import math
import re
from collections.abc import Callable, Mapping
from functools import partial

from jobferry import clock
from jobferry.api import names
from jobferry.api.account import AccountStatus
from jobferry.api.backend import BackendSpec, BatchBackend
from jobferry.api.ssh import USER_FIELD, Ssh
from jobferry.controller.backend.running import RunningBackend
from jobferry.controller.backend.workers import Tenancy, Workers
from jobferry.dispatch.worker import OnDemand
from jobferry.errors import BackendError, NotReadyReason
from jobferry.kube.cache import Key
from jobferry.transport.credentials import Secret
from jobferry.transport.restraint import Restraint

Users = Mapping[str, str]
"""The username in each Secret, by the Secret's name."""

# Secrets are not watched, so one is read again when a job comes that long after the last read.
_FRESH_FOR = 10
_WANTED_FOR = 60
_USERNAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@+-]{0,127}")
_USER_IN_PATH = re.compile(r"\$(USER\b|\{USER\}|\(USER\))")


class Account:
    """Keeps a worker that logs in with one namespace's Secrets, and with no others.

    The username is part of the site's name, so a change of it replaces the worker, as an edit of a spec does.
    """

    def __init__(
        self,
        namespace: str,
        resource: BatchBackend,
        stored: AccountStatus,
        *,
        workers: Workers,
        restraint: Restraint,
        phase: float,
        on_status: Callable[[], None],
        on_change: Callable[[], None],
    ) -> None:
        """`on_change` is called when the namespace's jobs may fare differently."""
        self.namespace, self._resource, self._stored = namespace, resource, stored
        self._workers, self._restraint = workers, restraint
        self._on_demand = OnDemand(self._is_wanted, phase, self._note_orphans)
        self._on_status, self._on_change = on_status, on_change
        self._users: Users = {}
        self._missing: set[str] = set()
        self._secrets: dict[str, Secret] = {}
        self.has_orphans = bool(stored.orphans)
        """A new worker knows nothing of them before it has looked, so they keep the account wanted."""
        self._jobs: set[Key] = set()
        """Those that wait for it, or run on it."""
        self._read_at = self._wanted_at = -math.inf
        self._reading = asyncio.Lock()
        self._is_closed = False
        self.running = self._start(None)
        # The login has gone with the last leader, and saying so contacts no host.
        if stored.interactive_login:
            self.want()

    def follow(self, resource: BatchBackend) -> None:
        """Go by a later version of the backend."""
        edited, self._resource = resource.spec != self._resource.spec, resource
        if edited:
            self._read_at, self._missing = -math.inf, set()
            self._restart()
        else:
            self.running.resource = resource.but(spec=self.running.resource.spec)

    def close(self) -> None:
        self._is_closed = True
        self._workers.retire(self.running)

    def want(self, job: Key | None = None) -> None:
        """Have it connect and stay ready: for as long as this job needs it, or else for a while."""
        was_wanted = self._is_wanted()
        if job:
            self._jobs.add(job)
        else:
            self._wanted_at = clock.monotonic()
        if not was_wanted:
            self.running.worker.wanted()
            self._on_status()

    def release(self, job: Key) -> None:
        self._jobs.discard(job)

    @property
    def is_in_use(self) -> bool:
        """False while it has neither been wanted nor tried."""
        return self._is_wanted() or not self.running.worker.not_ready or bool(self.running.failure)

    async def refresh(self, *, at_once: bool = False) -> None:
        """Read the usernames, unless that has just been done."""
        async with self._reading:
            if at_once or clock.monotonic() >= self._read_at + _FRESH_FOR:
                for name in self._ssh.secret_names:
                    # The worker reads the Secret too, and shows what is wrong with it.
                    with contextlib.suppress(BackendError):
                        await self._read(self._users, name)
                self._read_at = clock.monotonic()

    @property
    def _ssh(self) -> Ssh:
        assert self._resource.spec.ssh
        return self._resource.spec.ssh

    def _is_wanted(self) -> bool:
        return bool(self._jobs) or self.has_orphans or clock.monotonic() < self._wanted_at + _WANTED_FOR

    def _note_orphans(self) -> None:
        journal = self.running.worker.backend.journal
        if journal and journal.is_surveyed and bool(journal.orphans) != self.has_orphans:
            self.has_orphans = bool(journal.orphans)
            self._on_status()

    async def _read(self, users: Users, name: str) -> Secret | None:
        """Read a Secret for the worker that logs in as `users`. It gets none that names another user."""
        secret = await self._workers.read_secret(self.namespace, name)
        self._missing = self._missing - {name} if secret else self._missing | {name}
        if any(hop.secret_name == name and not hop.user for hop in self._ssh.hops):
            user = _username(name, secret) if secret else users.get(name)
            if user is None:
                raise self._lack(name)
            if user != self._users.get(name):
                self._secrets.pop(name, None)
                self._users = {**self._users, name: user}
                self._restart()
            if user != users.get(name):
                raise BackendError(NotReadyReason.CONNECTING, "The operator is connecting")
        # The key that was read before still follows and cancels the jobs that it has submitted.
        self.running.worker.bar(self._lack(min(self._missing)) if self._missing else None)
        if secret:
            self._secrets[name] = secret
        return self._secrets.get(name)

    def _lack(self, name: str) -> BackendError:
        return BackendError(
            NotReadyReason.MISSING_REFERENCE,
            f"Namespace {self.namespace} has no Secret {name}, with the keys {USER_FIELD} and ssh-privatekey",
        )

    def _restart(self) -> None:
        if not self._is_closed:
            self.running = self._start(self.running)
            self._changed()

    def _changed(self) -> None:
        self._on_status()
        self._on_change()

    def _start(self, replaces: RunningBackend | None) -> RunningBackend:
        spec = _own_spec(self._resource.spec, self._users)
        assert spec.ssh
        stored = self._stored
        # What an earlier operator has found holds only until a worker of this one knows the whole account.
        if all(hop.user for hop in spec.ssh.hops):
            self._stored = AccountStatus()
        return self._workers.start(
            names.CLUSTER_BACKEND,
            self._resource.but(spec=spec),
            on_health=self._changed,
            on_capacity=self._on_status,
            replaces=replaces,
            needs_person=bool(stored.interactive_login) and stored.user == spec.ssh.user,
            tenancy=Tenancy(
                self.namespace, partial(self._read, self._users), self._restraint, self._on_demand
            ),
        )


def _username(name: str, secret: Secret) -> str:
    user = secret.get(USER_FIELD, b"").decode("utf-8-sig", errors="replace").strip()
    if not _USERNAME.fullmatch(user):
        fault = "must be one account's name, such as alice" if user else "is needed, and names the account"
        raise BackendError(NotReadyReason.INVALID_CREDENTIALS, f"{USER_FIELD} in Secret {name} {fault}")
    return user


def _own_spec(spec: BackendSpec, users: Users) -> BackendSpec:
    """Return the spec of one account: with its users, and with a workRoot of its own."""
    assert spec.ssh
    *jump_hosts, node = (hop.but(user=hop.user or users.get(hop.secret_name or "")) for hop in spec.ssh.hops)
    root, named = _USER_IN_PATH.subn(node.user or "", spec.work_root)
    if root.startswith("/") and not named:
        root = f"{root.rstrip('/')}/{node.user or ''}"
    return spec.but(ssh=node.but(jump_hosts=jump_hosts), work_root=root)
