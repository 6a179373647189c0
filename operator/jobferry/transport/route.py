"""The way to a login node: the hosts' Secrets, the jump hosts, and the choice among several nodes."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

from jobferry.api.ssh import Hop, Ssh
from jobferry.errors import BackendError, NotReadyReason
from jobferry.transport.allowed_hosts import AllowedHosts
from jobferry.transport.credentials import Credentials, Secret
from jobferry.transport.login import CONNECT_TIMEOUT, Connection, FailedLogin, host_keys, log_in
from jobferry.transport.prompts import Person
from jobferry.transport.sessions import SessionPool

ReadSecret = Callable[[str], Awaitable[Secret | None]]

# No credential has been refused, so another node may be tried.
_NODE_FAULTS = (
    NotReadyReason.UNREACHABLE,
    NotReadyReason.FORWARDING_REFUSED,
    NotReadyReason.WORK_ROOT_UNUSABLE,
    NotReadyReason.SESSION_REFUSED,
)


@dataclass
class Chain:
    """The open connections from the operator to a login node."""

    connections: list[Connection] = field(default_factory=list)
    address: str = ""
    """That of the login node."""
    needed_person: bool = False

    def hang_up(self) -> None:
        while self.connections:
            self.connections.pop().abort()


class Route:
    """Opens chains of connections to one site. It keeps to the login node that worked last."""

    def __init__(self, target: Ssh, read_secret: ReadSecret, allowed: AllowedHosts | None) -> None:
        self._target, self._read_secret, self._allowed = target, read_secret, allowed
        self._secrets: dict[str, Secret] = {}
        self._credentials: dict[str, Credentials] = {}
        self._nodes = target.login_nodes
        """In the order in which they are tried."""
        self._ways: dict[str, list[str] | BackendError] = {}
        """By host, the addresses that `check` has allowed."""
        self.current_secret = ""
        """That of the host which was last contacted."""

    @property
    def lacks_credentials(self) -> bool:
        """True if `check` has found a host for which there is neither a key nor a password."""
        return any(one.is_empty for one in self._credentials.values())

    async def changed(self) -> bool:
        for name in self._target.secret_names:
            if await self._read_secret(name) not in (None, {}, self._secrets.get(name)):
                return True
        return False

    async def read_secrets(self) -> set[str]:
        """Read each host's Secret, and return the names of those that have changed."""
        changed = set()
        for hop in self._target.hops:
            name = hop.secret_name or ""
            with self._naming(hop):
                secret = await self._read_secret(name) if name else None
            # A Secret that is deleted along with the jobs is still needed to cancel them.
            if secret and secret != self._secrets.get(name):
                self._secrets[name] = secret
                self._credentials.pop(name, None)
                changed.add(name)
        return changed

    async def check(self) -> None:
        """Raise `BackendError` if some host is bound to fail, so that none is contacted."""
        for hop in [*self._target.jump_hosts, *self._nodes]:
            name = hop.secret_name or ""
            with self._naming(hop):
                try:
                    self._ways[hop.host] = (
                        await self._allowed.ways_to(hop.host) if self._allowed else [hop.host]
                    )
                except BackendError as error:
                    # One node's name may have gone from DNS.
                    if error.reason not in _NODE_FAULTS or hop not in self._nodes or not self._nodes[1:]:
                        raise
                    self._ways[hop.host] = error
                host_keys(hop)
                if name not in self._credentials:
                    secret = self._secrets.get(name, {})
                    self._credentials[name] = await asyncio.to_thread(Credentials.of, name, secret)
                self._credentials[name].check_dates()

    async def open(self, person: Person | None, same_site_check: str) -> Chain:
        """Log in to each jump host, and then to the first login node that can be reached."""
        chain = Chain()
        try:
            for hop in self._target.jump_hosts:
                with self._naming(hop):
                    await self._extend(chain, hop, person)
            await self._reach_a_node(chain, person, same_site_check)
        except BaseException:
            chain.hang_up()
            raise
        return chain

    def try_another_node(self) -> None:
        self._nodes = [*self._nodes[1:], self._nodes[0]]

    async def _reach_a_node(self, chain: Chain, person: Person | None, same_site_check: str) -> None:
        faults: dict[str, BackendError] = {}
        for node in self._nodes:
            is_alternate = node.address != self._target.address
            try:
                await self._extend(chain, node, person)
                if same_site_check and is_alternate:
                    await _check_site(chain, node, same_site_check)
            except BackendError as error:
                if error.reason in _NODE_FAULTS or is_alternate:
                    self.try_another_node()
                if isinstance(error, FailedLogin) or error.reason not in _NODE_FAULTS:
                    raise
                faults[node.address] = error
            else:
                chain.address = node.address
                return
        ordered = [faults[node.address] for node in self._target.login_nodes]
        raise BackendError(ordered[0].reason, ". ".join(map(str, ordered)))

    async def _extend(self, chain: Chain, hop: Hop, person: Person | None) -> None:
        self.current_secret = hop.secret_name or ""
        if isinstance(ways := self._ways[hop.host], BackendError):
            raise ways
        through = chain.connections[-1] if chain.connections else None
        credentials = self._credentials[self.current_secret]
        connection, needed_person = await log_in(hop, ways, credentials, through, person)
        chain.connections.append(connection)
        chain.needed_person |= needed_person

    @contextlib.contextmanager
    def _naming(self, hop: Hop) -> Iterator[None]:
        """Say which jump host an error is about. `doctor` reads that."""
        try:
            yield
        except BackendError as error:
            for number, jump_host in enumerate(self._target.jump_hosts):
                if jump_host is hop:
                    raise type(error)(error.reason, f"ssh.jumpHosts[{number}]: {error}") from error
            raise


async def _check_site(chain: Chain, node: Hop, line: str) -> None:
    """Leave a node again unless it sees the same files. It would take every job for one that never ran."""
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT):
            script = f"{line} && echo same' 'site\n".encode()
            said = await SessionPool(chain.connections[-1], node.address).run("/bin/sh", script)
        if b"same site" not in said:
            message = f"{node.address} does not see the workRoot, which is made through ssh.host"
            raise BackendError(NotReadyReason.WORK_ROOT_UNUSABLE, message)
    except (TimeoutError, BackendError) as error:
        chain.connections.pop().abort()
        if isinstance(error, BackendError):
            raise
        raise BackendError(NotReadyReason.UNREACHABLE, f"{node.address} did not answer") from error
