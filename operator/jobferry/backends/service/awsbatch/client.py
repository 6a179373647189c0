"""Calls to Batch and CloudWatch Logs. boto3 blocks, so each runs in a thread."""

import asyncio
import random
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from jobferry.api.services import AwsBatchSettings
from jobferry.backends.contract import BackendContext
from jobferry.errors import BackendError, NotReadyReason, Unanswered
from jobferry.kube.client import Object
from jobferry.transport.allowed_hosts import AllowedHosts

_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SECRET_LIFE = 60
# In seconds, before each further try of a call that was throttled.
PAUSES = (0.5, 1.0, 2.0, 4.0)


class Denied(Exception):
    """AWS has refused this one request, and done nothing."""


class Client:
    """Calls AWS with the keys in the backend's Secret."""

    def __init__(self, settings: AwsBatchSettings, context: BackendContext, *, namespaced: bool) -> None:
        self._settings, self._context, self._namespaced = settings, context, namespaced
        self._allowed: AllowedHosts | None = context.allowed_hosts if namespaced else None
        self._secret: Mapping[str, bytes] | None = None
        self._secret_due = 0.0
        self._clients: dict[str, Any] = {}

    async def call(self, call: str, operation: str, service: str = "batch", **arguments: object) -> Object:
        """Call one operation.

        `call` names it in the metrics. Only a throttled call is repeated, since it has done nothing.
        """
        method, pauses = getattr(await self.connect(service), operation), iter(PAUSES)
        while True:
            self._context.meter.called(call)
            try:
                with self._context.meter.timing(call):
                    return await asyncio.to_thread(_guarded, method, operation, arguments)
            except BackendError as error:
                self._secret_due = 0
                if error.reason is not NotReadyReason.RATE_LIMITED or (pause := next(pauses, None)) is None:
                    raise
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    async def pages(self, call: str, operation: str, key: str, **arguments: Any) -> list[Object]:
        items: list[Object] = []
        while True:
            page = await self.call(call, operation, **arguments)
            items += listed(page, key)
            if page.get("nextToken") in (None, "", arguments.get("nextToken")):
                return items
            arguments["nextToken"] = page["nextToken"]

    async def changed(self) -> bool:
        name = self._settings.secret_name
        return bool(name) and await self._context.read_secret(name or "") != self._secret

    async def connect(self, service: str) -> Any:
        settings = self._settings
        if settings.endpoint and self._allowed:
            await self._allowed.ways_to(urlsplit(settings.endpoint).hostname or "")
        if settings.secret_name and time.monotonic() >= self._secret_due:
            secret = await self._context.read_secret(settings.secret_name)
            if secret != self._secret:
                self._secret, self._clients = secret, {}
            self._secret_due = time.monotonic() + _SECRET_LIFE if secret else 0
        if service not in self._clients:
            self._clients[service] = await asyncio.to_thread(_new_client, service, settings, self._keys())
        return self._clients[service]

    def _keys(self) -> dict[str, str]:
        """Read the keys from the Secret. Without any, boto3 takes the operator's own identity."""
        name = self._settings.secret_name
        if not (name or self._namespaced):
            return {}
        if self._secret is None:
            raise BackendError(
                NotReadyReason.MISSING_REFERENCE, f"There is no Secret {name or 'in awsbatch.secretName'}"
            )
        keys = {key: self._secret.get(key, b"").decode(errors="replace").strip() for key in _KEYS}
        if not (keys[_KEYS[0]] and keys[_KEYS[1]]) or not all(map(_is_one_word, keys.values())):
            message = f"Secret {name} must have one word each in {_KEYS[0]} and {_KEYS[1]}"
            raise BackendError(NotReadyReason.INVALID_CREDENTIALS, message)
        return {key.lower(): value for key, value in keys.items() if value}


def listed(reply: Object, key: str) -> list[Object]:
    """Return the list under a key, or raise `Unanswered` if there is none.

    botocore reads a page of HTML as an answer with nothing in it.
    """
    if key not in reply:
        raise Unanswered(
            NotReadyReason.UNREADABLE_REPLY, f"The answer has no {key}, and so is not that of AWS"
        )
    return list(reply[key])


def _is_one_word(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


def _new_client(service: str, settings: AwsBatchSettings, keys: Mapping[str, str]) -> Any:
    """Make a boto3 client for one service. boto3 is imported here, since it is optional."""
    try:
        import boto3
        from botocore.config import Config
    except ImportError:
        message = "This operator has no boto3. Install it with: pip install 'jobferry[aws]'"
        raise BackendError(NotReadyReason.SCHEDULER_NOT_FOUND, message) from None
    # botocore's own retries would repeat a SubmitJob whose answer was lost.
    config = Config(
        retries={"total_max_attempts": 1, "mode": "standard"}, connect_timeout=20, read_timeout=60
    )
    session = boto3.session.Session(**keys, region_name=settings.region)
    return session.client(service, endpoint_url=settings.endpoint, config=config)


def _guarded(method: Any, operation: str, arguments: Mapping[str, object]) -> Object:
    """Call a method of boto3, and turn its exceptions into ours."""
    from botocore import exceptions, parsers

    try:
        return dict(method(**arguments))
    except exceptions.ClientError as error:
        raise _from_answer(error.response, operation) from error
    except exceptions.SSLError as error:
        raise Unanswered(NotReadyReason.UNTRUSTED_CERTIFICATE, str(error)) from error
    except (exceptions.NoCredentialsError, exceptions.CredentialRetrievalError) as error:
        raise BackendError(
            NotReadyReason.INVALID_CREDENTIALS, f"The operator has no AWS identity: {error}"
        ) from error
    except exceptions.ParamValidationError as error:
        raise Denied(str(error)) from error
    except (exceptions.EndpointConnectionError, exceptions.ConnectTimeoutError) as error:
        raise BackendError(NotReadyReason.UNREACHABLE, str(error)) from error
    except exceptions.BotoCoreError as error:
        raise Unanswered(
            NotReadyReason.UNREACHABLE, f"{operation} got no whole answer: {type(error).__name__}"
        ) from error
    except (parsers.ResponseParserError, AttributeError, TypeError, ValueError) as error:
        raise Unanswered(
            NotReadyReason.UNREADABLE_REPLY, f"The answer to {operation} is not that of AWS"
        ) from error


def _from_answer(response: Object, operation: str) -> Exception:
    """Classify an answer with an error status."""
    status, code = response["ResponseMetadata"].get("HTTPStatusCode", 0), response["Error"].get("Code") or ""
    # Without a code of AWS's, the message is the body of a page that could be any server's.
    from_aws = bool(code) and not code.isdecimal()
    said = f"{code}: {response['Error'].get('Message')}" if from_aws else f"HTTP status {status}"
    if status == 429 or "Throttl" in code or "TooManyRequests" in code:
        return BackendError(NotReadyReason.RATE_LIMITED, f"AWS throttles {operation}: {said}")
    if "ExpiredToken" in code:
        return BackendError(NotReadyReason.TOKEN_EXPIRED, said)
    if code.startswith("AccessDenied") and operation in (
        "submit_job",
        "register_job_definition",
        "get_log_events",
    ):
        return Denied(said)
    if status in (401, 403) or code.startswith(("UnrecognizedClient", "InvalidSignature", "AccessDenied")):
        return BackendError(NotReadyReason.AUTHENTICATION_FAILED, f"AWS refuses {operation}: {said}")
    if status >= 500:
        return Unanswered(NotReadyReason.SCHEDULER_DOWN, f"{operation} failed: {said}")
    return (
        Denied(said)
        if from_aws
        else Unanswered(NotReadyReason.UNREADABLE_REPLY, f"{operation} failed: {said}")
    )
