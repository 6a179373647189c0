"""Requests to a scheduler's web service. Whatever is not the service's own answer raises `BackendError`."""

import ssl
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import TypeVar
from urllib.parse import quote, urlsplit

from pydantic import BaseModel, ValidationError

from jobferry.api.services import HttpSettings
from jobferry.errors import BackendError, NotReadyReason, Unanswered
from jobferry.transport import http_wire
from jobferry.transport.allowed_hosts import AllowedHosts
from jobferry.transport.base import MAX_REPLY
from jobferry.transport.http_credentials import Credentials

Shape = TypeVar("Shape", bound=BaseModel)

_MOST_VALUES = 4_000_000
_SECRET_LIFE = 60
_USUAL_PAUSE, _LONGEST_PAUSE = 5, 3600
_OF_GATEWAYS = (502, 503, 504)


@dataclass(frozen=True)
class Response:
    """A service's answer to one request."""

    call: str
    status: int
    phrase: str
    """The status line's own words."""
    content_type: str
    length: int | None
    body: bytes

    def read_as(self, shape: type[Shape]) -> Shape:
        """Parse the body as JSON of this shape. Raises `Unanswered` if it is anything else."""
        # Parsed, a value takes up to a hundred bytes, however short its text.
        if sum(map(self.body.count, (b",", b"[", b"{"))) > _MOST_VALUES:
            message = f"The answer to {self.call} has more than {_MOST_VALUES:,} values"
            raise Unanswered(NotReadyReason.UNREADABLE_REPLY, message)
        try:
            return shape.model_validate_json(self.body.decode(errors="replace"))
        except ValidationError as error:
            place = error.errors(include_input=False)[0]["loc"]
            if len(place) < 2 or self.status >= 300:
                raise self.failure() from None
            # The outer form fits, so this is the service itself, in a release that answers differently.
            message = f"In the answer to {self.call}, {'.'.join(map(str, place))[:200]} cannot be read"
            raise Unanswered(NotReadyReason.UNREADABLE_REPLY, message) from None

    def failure(self) -> Unanswered:
        """Make the error for an answer that is of no use.

        The body is never quoted: the address is a tenant's choice, and could be any server's.
        """
        answer = f"{self.call} was answered with {self.status} {responses.get(self.status, '')}".rstrip()
        if self.status >= 500:
            return Unanswered(NotReadyReason.SCHEDULER_DOWN, answer)
        if 300 <= self.status < 400:
            return Unanswered(NotReadyReason.UNREADABLE_REPLY, f"{answer}, and redirects are not followed")
        html = "html" in self.content_type or self.body.lstrip()[:1] == b"<"
        sent = "HTML" if html else "something else" if self.body else "nothing"
        message = f"{answer} and {sent}, where the service's JSON was due"
        return Unanswered(NotReadyReason.UNREADABLE_REPLY, message, lasting=self.status >= 400)


class Endpoint:
    """Sends requests to one service with a Secret's credentials, and pauses when it is told to."""

    def __init__(
        self,
        settings: HttpSettings,
        read_secret: Callable[[str], Awaitable[Mapping[str, bytes] | None]],
        allowed: AllowedHosts | None,
        token_headers: Callable[[str], Mapping[str, str]],
    ) -> None:
        self._settings, self._read_secret, self._allowed = settings, read_secret, allowed
        self._token_headers, self._url = token_headers, urlsplit(settings.url.rstrip("/"))
        self._secret: Mapping[str, bytes] | None = None
        self._credentials: Credentials | None = None
        self._secret_due = self._quiet_until = 0.0

    async def request(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        limit: int = MAX_REPLY,
    ) -> Response:
        """Send one request.

        `Unanswered` means that the service may have acted, and other errors that it has not.
        """
        if time.monotonic() < self._quiet_until:
            raise self._rate_limited()
        credentials = await self._current()
        sent = {"Accept": "application/json", **(headers or {})}
        sent |= self._token_headers(credentials.token) if credentials.token else {}
        # After any failure, the Secret is read again.
        due, self._secret_due = self._secret_due, 0
        response = await self._exchange(method, path, body, sent, credentials, limit)
        if response.status in (401, 403):
            message = f"{self._url.netloc} answers {response.status} to Secret {credentials.secret_name}"
            raise BackendError(NotReadyReason.AUTHENTICATION_FAILED, message)
        if response.status == 429:
            raise self._rate_limited()
        if response.status in _OF_GATEWAYS and "json" not in response.content_type:
            raise response.failure()
        self._secret_due = due if response.status < 500 else 0
        return response

    async def changed(self) -> bool:
        return await self._read_secret(self._settings.secret_name) != self._secret

    async def _current(self) -> Credentials:
        """Return the credentials, and read the Secret again when that is due."""
        known, name = self._credentials, self._settings.secret_name
        if known is None or known.expired() or time.monotonic() >= self._secret_due:
            secret = await self._read_secret(name)
            if known is None or secret != self._secret:
                self._secret, self._credentials = secret, None
                known = self._credentials = Credentials.of(name, secret, self._settings.ca_bundle)
            self._secret_due = time.monotonic() + _SECRET_LIFE
        if error := known.expired():
            raise error
        return known

    def _rate_limited(self) -> BackendError:
        return BackendError(NotReadyReason.RATE_LIMITED, f"{self._url.netloc} answers 429 Too Many Requests")

    async def _exchange(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        own: Credentials,
        limit: int,
    ) -> Response:
        """Check the host, send the request, and turn failures of the connection into `BackendError`."""
        url, host = self._url, self._url.hostname or ""
        way = (await self._allowed.ways_to(host))[0] if self._allowed else host
        tls = own.tls if url.scheme == "https" else None
        server = http_wire.Server(way, url.port or (443 if tls else 80), tls, host)
        path, mark, query = path.partition("?")
        call, target = f"{method} {url.path}{path}", f"{quote(url.path + path)}{mark}{query}"
        headers |= {"Host": url.netloc, "User-Agent": "jobferry"}
        try:
            answer = await http_wire.exchange(server, method, target, headers, body, limit)
        except http_wire.TooLong:
            message = f"The answer to {call} has more than {limit >> 10} KiB"
            raise Unanswered(NotReadyReason.UNREADABLE_REPLY, message) from None
        except (http_wire.NotSent, http_wire.NoWholeAnswer) as error:
            raise _broken(
                url.netloc, error.__cause__, sent=isinstance(error, http_wire.NoWholeAnswer)
            ) from error
        if answer.status == 429:
            self._quiet_until = time.monotonic() + pause_for(answer.headers.get("retry-after", ""))
        length = answer.headers.get("content-length")
        content_type = answer.headers.get("content-type", "").lower()
        return Response(
            call, answer.status, answer.phrase, content_type, int(length) if length else None, answer.body
        )


def pause_for(retry_after: str) -> float:
    """Read the header Retry-After, which gives seconds or a date, as a bounded pause."""
    try:
        seconds = int(retry_after) if retry_after.isdecimal() else _seconds_until(retry_after)
    except (ValueError, OverflowError):
        return _USUAL_PAUSE
    return min(seconds, _LONGEST_PAUSE) if seconds >= 0 else _USUAL_PAUSE


def _seconds_until(date: str) -> float:
    return parsedate_to_datetime(date).timestamp() - time.time()


def _broken(where: str, error: BaseException | None, *, sent: bool) -> BackendError:
    """Explain a failed connection. `sent` says that the request may have arrived."""
    if isinstance(error, ssl.SSLCertVerificationError):
        message = f"The certificate of {where} is not trusted: {error.verify_message}"
        return BackendError(NotReadyReason.UNTRUSTED_CERTIFICATE, message)
    said = str(error).lower() if isinstance(error, OSError) else ""
    if "alert" in said and any(word in said for word in ("certificate", "unknown ca", "handshake failure")):
        return BackendError(
            NotReadyReason.AUTHENTICATION_FAILED, f"{where} does not accept the client's certificate"
        )
    if "wrong_version_number" in said:
        return BackendError(
            NotReadyReason.UNREACHABLE, f"{where} does not speak TLS. Check the port and the scheme"
        )
    if sent:
        return Unanswered(NotReadyReason.UNREACHABLE, f"{where} gave no whole answer: {type(error).__name__}")
    # Any other error could quote a header, and so the token.
    return BackendError(
        NotReadyReason.UNREACHABLE, f"Cannot connect to {where}: {error if said else type(error).__name__}"
    )
