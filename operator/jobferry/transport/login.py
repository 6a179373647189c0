"""One login to one host, in which each credential is offered at most once."""

import asyncio
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import asyncssh

from jobferry.api.ssh import Hop
from jobferry.errors import BackendError, NotReadyReason
from jobferry.transport.credentials import Credentials
from jobferry.transport.prompts import Person, Prompt, wants_one_time_password, wants_password

Connection = asyncssh.SSHClientConnection

CONNECT_TIMEOUT = 30
# sshd itself waits for two minutes, unless the site has changed that.
DIALOGUE_TIMEOUT = 240
KEEPALIVE_INTERVAL = 15
# A push may ask for nothing. It shows only in that the host takes this long to let the user in.
_PUSH_SECONDS = 2


class FailedLogin(BackendError):
    """A failure that the site counts against the user or the operator's address."""


class LoggedIn(NamedTuple):
    """The result of a login."""

    connection: Connection
    needed_person: bool


class _Client(asyncssh.SSHClient):
    """Answers a host's requests for credentials, and notes what happened, to explain a failure."""

    def __init__(self, user: str, credentials: Credentials) -> None:
        self._user, self._credentials = user, credentials
        self.needed_person = False
        self.offered: list[str] = []
        self.reached = False
        self.in_dialogue = False
        self.key_refused = False
        self.question: str | None = None
        """One that went unanswered."""
        self.one_time = False
        self.banner = ""

    def connection_made(self, conn: Connection) -> None:
        self.reached = True

    def auth_banner_received(self, msg: str, lang: str) -> None:
        self.banner = msg

    def public_key_auth_requested(self) -> list[asyncssh.SSHKeyPair] | None:
        """Offer the key, unless it has been offered before."""
        key, kind = self._credentials.key, "certificate" if self._credentials.validity else "key"
        # A host that has taken the key and wants a second factor does not ask for a key again.
        self.key_refused = kind in self.offered
        if key is None or self.key_refused:
            return None
        self.offered.append(kind)
        return [key]

    def kbdint_auth_requested(self) -> str | None:
        if self.in_dialogue or (self.key_refused and not self._credentials.password):
            return None
        self.in_dialogue = True
        return ""

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        """Answer a plain request for the password. Any other question is noted, and refused."""
        if not prompts:
            return []
        (prompt, echoed), *others = prompts
        question = " ".join([name, instructions, *(text for text, _ in prompts)])
        self.one_time = wants_one_time_password(question, self._user)
        plain = wants_password(prompt, self._user) and not (self.one_time or echoed or others)
        if plain and (password := self._stored_password()):
            return [password]
        self.question = question
        return None

    async def password_auth_requested(self) -> str | None:
        return self._stored_password()

    def _stored_password(self) -> str | None:
        # With this method, sshd would give the password to the prompt that has just been declined.
        if self.question is not None or "password" in self.offered or not self._credentials.password:
            return None
        self.offered.append("password")
        return self._credentials.password

    def password_change_requested(self, prompt: str, lang: str) -> tuple[str, str]:
        self.question = prompt
        return NotImplemented  # type: ignore[no-any-return]

    def quoted(self, text: str) -> str:
        if password := self._credentials.password:
            text = text.replace(password, "***")
        return '"' + "".join(filter(str.isprintable, " ".join(text.split())))[-200:] + '"'


class _AttendedClient(_Client):
    """Passes on to a person what the Secret cannot answer. It keeps none of the answers."""

    def __init__(self, hop: Hop, credentials: Credentials, person: Person, deadline: asyncio.Timeout) -> None:
        super().__init__(hop.user or "", credentials)
        self._address, self._person, self._deadline = f"{hop.user}@{hop.host}", person, deadline
        self._answered = False
        self._dialogue_began = math.inf

    def auth_banner_received(self, msg: str, lang: str) -> None:
        super().auth_banner_received(msg, lang)
        self._person.tell(msg)

    def kbdint_auth_requested(self) -> str | None:
        # After a wrong answer the host offers another dialogue, and would count that too.
        if self.in_dialogue:
            return None
        self.in_dialogue, self._dialogue_began = True, time.monotonic()
        self._wait_longer()
        return ""

    def auth_completed(self) -> None:
        self.needed_person |= time.monotonic() - self._dialogue_began >= _PUSH_SECONDS

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        for text in filter(str.strip, (name, instructions)):
            self._person.tell(text)
        stored = await super().kbdint_challenge_received(name, instructions, lang, prompts)
        self.question, self.one_time = None, False
        return await self._ask([Prompt(*one) for one in prompts]) if stored is None else stored

    async def password_auth_requested(self) -> str | None:
        if self._answered or "password" in self.offered:
            return None
        return self._stored_password() or (await self._ask([Prompt("Password: ")]))[0]

    async def _ask(self, prompts: Sequence[Prompt]) -> list[str]:
        self.needed_person = True
        self._wait_longer()
        answers = await self._person.ask(self._address, prompts)
        self._answered = True
        return answers

    def _wait_longer(self) -> None:
        self._deadline.reschedule(asyncio.get_running_loop().time() + DIALOGUE_TIMEOUT)


def host_keys(hop: Hop) -> asyncssh.SSHKnownHosts:
    try:
        return asyncssh.import_known_hosts(hop.known_hosts)
    except ValueError as error:
        message = f"knownHosts must hold lines such as `{hop.host} ssh-ed25519 AAAA...`"
        raise BackendError(NotReadyReason.INVALID, message) from error


async def log_in(
    hop: Hop,
    ways: Sequence[str],
    credentials: Credentials,
    through: Connection | None,
    person: Person | None = None,
) -> LoggedIn:
    """Log in to one host.

    `ways` are the host's name or its addresses, of which the first that answers is used.
    """
    deadline, left = asyncio.timeout(CONNECT_TIMEOUT), list(ways)
    client = (
        _AttendedClient(hop, credentials, person, deadline)
        if person
        else _Client(hop.user or "", credentials)
    )
    try:
        async with deadline:
            while True:
                try:
                    return LoggedIn(await _connect(hop, left.pop(0), client, through), client.needed_person)
                except (OSError, asyncssh.ChannelOpenError):
                    if client.reached or not left:
                        raise
    except (OSError, ValueError, OverflowError, asyncssh.Error) as error:
        raise _explained(error, hop, client) from error


async def _connect(hop: Hop, way: str, client: _Client, through: Connection | None) -> Connection:
    """Open the connection, with none of the operator's own SSH settings, keys or agent."""
    return await asyncssh.connect(
        way,
        hop.port,
        tunnel=through,
        username=hop.user,
        client_factory=lambda: client,
        host_key_alias=hop.host,
        known_hosts=host_keys(hop),
        # Unlike the last method, the second shows what the host asks for.
        preferred_auth="publickey,keyboard-interactive,password",
        # Nothing of the operator's own account may take part.
        client_keys=None,
        config=None,
        agent_path=None,
        gss_host=None,
        x509_trusted_certs=None,
        # Old banners are in Latin-1.
        utf8_decode_errors="replace",
        keepalive_interval=KEEPALIVE_INTERVAL,
        # The caller has a deadline of its own.
        login_timeout=0,
    )


def _explained(error: Exception, hop: Hop, client: _Client) -> BackendError:
    """Turn a failed login into an error that says what went wrong."""
    address = hop.address
    if isinstance(error, asyncssh.HostKeyNotVerifiable | asyncssh.KeyExchangeFailed):
        message = f"{address} did not show a key that knownHosts lists for it: {error}"
        return FailedLogin(NotReadyReason.HOST_KEY_MISMATCH, message)
    # At MaxAuthTries, sshd says goodbye instead of refusing.
    dismissed = isinstance(error, asyncssh.DisconnectError) and not isinstance(error, asyncssh.ConnectionLost)
    if client.needed_person:
        what = "refused the answers of" if dismissed else "ended the login, or stopped waiting, for"
        return FailedLogin(NotReadyReason.AUTHENTICATION_FAILED, f"{address} {what} user {hop.user}")
    if client.one_time:
        message = f"{address} asks user {hop.user} for a one-time password, which `jobferry login` can give"
        return FailedLogin(
            NotReadyReason.ONE_TIME_PASSWORD, f"{message}: {client.quoted(client.question or '')}"
        )
    if isinstance(error, asyncssh.PermissionDenied) or client.question or (dismissed and client.offered):
        return FailedLogin(NotReadyReason.AUTHENTICATION_FAILED, _refusal(hop, client))
    if (
        isinstance(error, asyncssh.ChannelOpenError)
        and error.code == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED
    ):
        return BackendError(
            NotReadyReason.FORWARDING_REFUSED, f"The jump host before it may not forward to {address}"
        )
    message = f"Cannot connect to {address}: {str(error) or 'timed out'}"
    if client.banner:
        message += f". Its banner ends {client.quoted(client.banner)}"
    # The password may have been wrong, or the user's phone may be ringing for a second factor.
    counted = client.in_dialogue or "password" in client.offered
    return (FailedLogin if counted else BackendError)(NotReadyReason.UNREACHABLE, message)


def _refusal(hop: Hop, client: _Client) -> str:
    if not hop.secret_name:
        return f"{hop.address} takes no password, so the backend needs a secretName with a key"
    secret = f"Secret {hop.secret_name}"
    if client.question is not None:
        return f"{hop.address} asks what {secret} cannot answer: {client.quoted(client.question)}"
    if not client.offered:
        return f"{hop.address} does not take the kind of credential that {secret} holds"
    return f"{hop.address} refused user {hop.user} with the {' and the '.join(client.offered)} in {secret}"
