"""Requests to a scheduler's web service. Whatever is not the service's own answer raises `BackendError`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from http.client import responses
from typing import TypeVar
from urllib.parse import urlsplit

import aiohttp
from pydantic import BaseModel, ValidationError
from yarl import URL

from jobferry.api.services import HttpSettings
from jobferry.errors import BackendError, Trouble, Unanswered
from jobferry.remote.allowed_hosts import AllowedHosts
from jobferry.remote.http_credentials import Credentials
from jobferry.remote.transport import MAX_REPLY

Shape = TypeVar("Shape", bound=BaseModel)

_MOST_VALUES = 4_000_000
_TIMEOUT = aiohttp.ClientTimeout(total=180, connect=20, sock_read=60)
_SECRET_LIFE = 60
_USUAL_PAUSE, _LONGEST_PAUSE = 5, 3600
_OF_GATEWAYS = (502, 503, 504)


@dataclass(frozen=True)
class Response:
    call: str
    status: int
    phrase: str
    """The status line's own words."""
    content_type: str
    length: int | None
    body: bytes

    def read_as(self, shape: type[Shape]) -> Shape:
        # Parsed, a value takes up to a hundred bytes, however short its text.
        if sum(map(self.body.count, (b",", b"[", b"{"))) > _MOST_VALUES:
            message = f"The answer to {self.call} has more than {_MOST_VALUES:,} values"
            raise Unanswered(Trouble.UNREADABLE_REPLY, message)
        try:
            return shape.model_validate_json(self.body.decode(errors="replace"))
        except ValidationError:
            raise self.failure() from None

    def failure(self) -> Unanswered:
        """The body is never quoted: the address is a tenant's choice, and could be any server's."""
        answer = f"{self.call} was answered with {self.status} {responses.get(self.status, '')}".rstrip()
        if self.status >= 500:
            return Unanswered(Trouble.SCHEDULER_DOWN, answer)
        if 300 <= self.status < 400:
            return Unanswered(Trouble.UNREADABLE_REPLY, f"{answer}, and redirects are not followed")
        html = "html" in self.content_type or self.body.lstrip()[:1] == b"<"
        sent = "HTML" if html else "something else" if self.body else "nothing"
        message = f"{answer} and {sent}, where the service's JSON was due"
        return Unanswered(Trouble.UNREADABLE_REPLY, message, lasting=self.status >= 400)


class Endpoint:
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
        """`Unanswered` says that the service may have acted on it, and any other error that it has not."""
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
            raise BackendError(Trouble.AUTHENTICATION_FAILED, message)
        if response.status == 429:
            raise self._rate_limited()
        if response.status in _OF_GATEWAYS and "json" not in response.content_type:
            raise response.failure()
        self._secret_due = due if response.status < 500 else 0
        return response

    async def changed(self) -> bool:
        return await self._read_secret(self._settings.secret_name) != self._secret

    async def _current(self) -> Credentials:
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
        return BackendError(Trouble.RATE_LIMITED, f"{self._url.netloc} answers 429 Too Many Requests")

    async def _exchange(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        own: Credentials,
        limit: int,
    ) -> Response:
        url, host = self._url, self._url.hostname or ""
        way = (await self._allowed.ways_to(host))[0] if self._allowed else host
        try:
            address = (f"[{way}]" if ":" in way else way) + (f":{url.port}" if url.port else "")
            path, mark, query = path.partition("?")
            resource = URL(f"{url.scheme}://{address}{url.path}{path}")
            # The library would unescape the query's commas, which slurmrestd refuses.
            target = URL(f"{resource}{mark}{query}", encoded=True)
            # A connection of its own, since the library repeats a request that meets a stale one.
            async with aiohttp.request(
                method,
                target,
                data=body,
                headers=headers | {"Host": url.netloc},
                ssl=own.tls,
                server_hostname=host if url.scheme == "https" else None,
                allow_redirects=False,
                timeout=_TIMEOUT,
            ) as reply:
                if reply.status == 429:
                    self._quiet_until = time.monotonic() + pause_for(reply.headers.get("Retry-After", ""))
                call = f"{method} {url.path}{path}"
                content = await _at_most(reply, limit, call)
                return Response(
                    call, reply.status, reply.reason or "", reply.content_type, reply.content_length, content
                )
        except aiohttp.ClientConnectorCertificateError as error:
            why = getattr(error.certificate_error, "verify_message", "")
            message = f"The certificate of {url.netloc} is not trusted: {why}"
            raise BackendError(Trouble.UNTRUSTED_CERTIFICATE, message) from error
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _broken(url.netloc, error) from error


def pause_for(retry_after: str) -> float:
    """The header gives seconds or a date."""
    try:
        seconds = int(retry_after) if retry_after.isdecimal() else _seconds_until(retry_after)
    except (ValueError, OverflowError):
        return _USUAL_PAUSE
    return min(seconds, _LONGEST_PAUSE) if seconds >= 0 else _USUAL_PAUSE


def _seconds_until(date: str) -> float:
    return parsedate_to_datetime(date).timestamp() - time.time()


async def _at_most(reply: aiohttp.ClientResponse, limit: int, call: str) -> bytes:
    try:
        await reply.content.readexactly(limit + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
    raise Unanswered(Trouble.UNREADABLE_REPLY, f"The answer to {call} has more than {limit >> 10} KiB")


def _broken(where: str, error: Exception) -> BackendError:
    said = str(error).lower()
    if "alert" in said and any(word in said for word in ("certificate", "unknown ca", "handshake failure")):
        return BackendError(
            Trouble.AUTHENTICATION_FAILED, f"{where} does not accept the client's certificate"
        )
    if "wrong_version_number" in said:
        return BackendError(Trouble.UNREACHABLE, f"{where} does not speak TLS. Check the port and the scheme")
    if isinstance(error, aiohttp.ClientConnectorError):
        return BackendError(Trouble.UNREACHABLE, f"Cannot connect to {where}: {error.os_error}")
    if isinstance(error, aiohttp.ConnectionTimeoutError | ValueError):
        return BackendError(Trouble.UNREACHABLE, f"Cannot connect to {where}: {type(error).__name__}")
    return Unanswered(Trouble.UNREACHABLE, f"{where} gave no whole answer: {type(error).__name__}")
