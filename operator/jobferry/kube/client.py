"""Requests to the API server, with objects as plain dictionaries."""

import asyncio
import contextlib
import io
import json
import logging
import os
import ssl
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self
from urllib.request import getproxies

import aiohttp
import yaml
from kubernetes.aio import client, config

from jobferry.api import names
from jobferry.api.kinds import ACCESSES as ACCESSES
from jobferry.api.kinds import ACCOUNTS as ACCOUNTS
from jobferry.api.kinds import BACKENDS as BACKENDS
from jobferry.api.kinds import CLUSTER_BACKENDS as CLUSTER_BACKENDS
from jobferry.api.kinds import CONFIG_MAPS as CONFIG_MAPS
from jobferry.api.kinds import EVENTS as EVENTS
from jobferry.api.kinds import JOBS as JOBS
from jobferry.api.kinds import LEASES as LEASES
from jobferry.api.kinds import LOGINS as LOGINS
from jobferry.api.kinds import NAMESPACES as NAMESPACES
from jobferry.api.kinds import NODES as NODES
from jobferry.api.kinds import PODS as PODS
from jobferry.api.kinds import SCHEDULES as SCHEDULES
from jobferry.api.kinds import SECRETS as SECRETS
from jobferry.api.kinds import SERVICES as SERVICES
from jobferry.api.kinds import Resource as Resource

Object = dict[str, Any]

_TIMEOUT = 30
_PAGE_SIZE = 500
_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class ApiError(Exception):
    """A request to the API server was refused or got no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or 0 where no answer came and the request may have taken effect."""


NO_CRDS = "The CRDs are missing. Run: jobferry crds | kubectl apply --server-side -f -"


class ConfigError(Exception):
    """There is no usable description of a cluster."""


class Login:
    """Holds one reading of the kubeconfig, and the connections that carry its credentials."""

    def __init__(self, configuration: client.Configuration, namespace: str, context: str | None) -> None:
        # aiohttp would look for a proxy and a .netrc at each request, in a thread.
        configuration.client_session_kwargs = {"trust_env": bool(getproxies())}
        self.configuration, self.namespace, self.context = configuration, namespace, context
        self._client = client.ApiClient(configuration)
        self._sending = 0
        self._responses = weakref.WeakSet[aiohttp.ClientResponse]()

    @classmethod
    async def load(cls, context: str | None) -> Self:
        """Find the cluster and the namespace as kubectl does, and run the user's credential plugin."""
        configuration = client.Configuration()
        paths = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
        try:
            if any(Path(path).is_file() for path in paths.split(os.pathsep)):
                with _plugin_failures_raised():
                    loader = await config.load_kube_config(
                        paths, context, client_configuration=configuration, persist_config=False
                    )
                chosen = loader.current_context
                return cls(configuration, chosen["context"].get("namespace") or "default", chosen["name"])
            if context or "KUBERNETES_SERVICE_HOST" not in os.environ:
                raise ConfigError(f"There is no kubeconfig at {paths}. Set KUBECONFIG to one.")
            config.load_incluster_config(client_configuration=configuration)
            return cls(configuration, _NAMESPACE_FILE.read_text(encoding="utf-8").strip(), None)
        except (config.ConfigException, OSError, yaml.YAMLError, aiohttp.ClientError) as error:
            raise ConfigError(f"The kubeconfig cannot be used: {error}") from error
        except (TypeError, AttributeError) as error:
            raise ConfigError(f"The file at {paths} is empty, or is no kubeconfig") from error

    @property
    def busy(self) -> bool:
        """True while a request or a stream still uses these connections."""
        return self._sending > 0 or not all(response.closed for response in self._responses)

    async def request_options(self) -> Object:
        """Return the arguments that make another aiohttp session send these credentials."""
        own = self.configuration
        token = await own.get_api_key_with_prefix("BearerToken", alias="authorization")
        return {
            "headers": {"Authorization": token} if token else {},
            "ssl": self._client.rest_client.ssl_context,
            "server_hostname": own.tls_server_name,
            "proxy": own.proxy,
        }

    async def send(
        self,
        method: str,
        path: str,
        body: object,
        query: Mapping[str, str],
        headers: Mapping[str, str],
        timeout: float | aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        """Send one request, and return the response unread, whatever its status."""
        self._sending += 1
        try:
            _, url, all_headers, _, _ = await self._client.param_serialize(
                method,
                path,
                query_params=list(query.items()),
                header_params={**headers, "User-Agent": "jobferry"},
                auth_settings=["BearerToken"],
            )
            answer = await self._client.call_api(method, url, all_headers, body, _request_timeout=timeout)
        finally:
            self._sending -= 1
        response: aiohttp.ClientResponse = answer.response
        self._responses.add(response)
        return response

    async def close(self) -> None:
        await self._client.close()


@contextlib.contextmanager
def _plugin_failures_raised() -> Iterator[None]:
    """Raise the failure of a credential plugin. The library only logs it, and goes on anonymously."""
    logger, failures = logging.getLogger(config.kube_config.__name__), list[str]()

    def keep(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            failures.append(record.getMessage().removeprefix("exec: "))
        return record.levelno < logging.ERROR

    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
    if failures:
        raise ConfigError(f"The kubeconfig's credential plugin failed: {failures[0]}")


class Api:
    """Sends requests to the API server, and renews the credentials when they expire.

    A failure raises `ApiError`. A method that can return None does so when the object does not exist.
    """

    def __init__(self, login: Login) -> None:
        self.login = login
        self.namespace = login.namespace
        """The namespace of the kubeconfig's context, or of the pod."""
        self._earlier: list[Login] = []
        """Replaced logins, whose requests and streams may still be under way."""
        self._renewal: asyncio.Task[str | None] | None = None

    @classmethod
    async def connect(cls, context: str | None = None) -> Self:
        """Log in with a context of the kubeconfig, by default its current one, or else as the pod."""
        return cls(await Login.load(context))

    async def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()
        for login in (*self._earlier, self.login):
            await login.close()

    async def authenticated(
        self, send: Callable[[Login], Awaitable[aiohttp.ClientResponse]]
    ) -> aiohttp.ClientResponse:
        """Call `send`, and once more with new credentials after a 401.

        A request that got a 401 had no effect, so it is safe to repeat.
        """
        for renewed in (False, True):
            login = self.login
            response = await send(login)
            if response.status != 401:
                return response
            response.close()
            if not renewed:
                await self._renew(login)
        raise ApiError(401, "The API server refuses the credentials. Log in to the cluster again")

    async def _renew(self, refused: Login) -> None:
        """Replace a login that got a 401. Requests that were refused together share one run of the plugin."""
        if refused is not self.login:
            return
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._log_in_again())
        if failure := await asyncio.shield(self._renewal):
            # Like an outage, a plugin's failure can pass.
            raise ApiError(0, f"The credentials have expired, and could not be renewed. {failure}")

    async def _log_in_again(self) -> str | None:
        """Replace the login with a fresh one. Return None, or why that failed."""
        try:
            # By name, since the user may have made another context the current one.
            fresh = await Login.load(self.login.context)
        except ConfigError as error:
            return str(error)
        if fresh.configuration.host != self.login.configuration.host:
            await fresh.close()
            return f"The context {fresh.context} now names another server, {fresh.configuration.host}"
        # A client certificate belongs to a connection, so the new login cannot use the old ones.
        idle = [login for login in self._earlier if not login.busy]
        self._earlier = [*(login for login in self._earlier if login not in idle), self.login]
        self.login = fresh
        for login in idle:
            await login.close()
        return None

    async def get(self, path: str) -> Object | None:
        return await self._unless_missing("GET", path)

    async def list(self, resource: Resource, *, fields: str = "", namespace: str = "") -> list[Object]:
        """Return all objects of a resource, by default from all namespaces."""
        pages = self.pages(resource, fields=fields, namespace=namespace)
        return [item async for page in pages for item in page["items"]]

    async def pages(
        self, resource: Resource, selector: str = "", *, fields: str = "", namespace: str = ""
    ) -> AsyncIterator[Object]:
        """Yield a list page by page. `selector` selects by labels, and `fields` by fields."""
        query = {"limit": str(_PAGE_SIZE), "labelSelector": selector, "fieldSelector": fields}
        while True:
            page = await self._request("GET", resource.path(namespace), query=query)
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    async def create_once(self, resource: Resource, namespace: str, body: Object) -> Object:
        """Create an object, or return the one that already has its name."""
        try:
            return await self.create(resource.path(namespace), body)
        except ApiError as error:
            found = error.status == 409 and await self.get(resource.path(namespace, body["metadata"]["name"]))
            if not found:
                raise
            return found

    async def create(self, path: str, body: Object, query: Mapping[str, str] | None = None) -> Object:
        return await self._request("POST", path, body, query=query)

    async def stream(
        self,
        path: str,
        query: Mapping[str, str],
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> AsyncIterator[bytes]:
        """Yield the answer to a GET as it arrives, with no time limit. With a body, it is a POST."""
        headers = {"Accept": "*/*", **(headers or {})}
        headers |= {} if body is None else {"Content-Type": "application/octet-stream"}
        with _answered("The API server"):
            timeout = aiohttp.ClientTimeout(connect=_TIMEOUT)
            response = await self._send(
                "GET" if body is None else "POST", path, body, query, headers, timeout
            )
            async with response:
                if response.status >= 400:
                    await _decoded(response)
                async for chunk in response.content.iter_any():
                    yield chunk

    async def merge(self, path: str, patch: Object) -> Object | None:
        """Apply a JSON merge patch, and return the object as stored."""
        return await self._unless_missing("PATCH", path, patch, "application/merge-patch+json")

    async def merge_by_key(self, path: str, patch: Object) -> Object | None:
        """Apply a strategic merge patch, which can change one item of a list.

        Only built-in kinds support it.
        """
        return await self._unless_missing("PATCH", path, patch, "application/strategic-merge-patch+json")

    async def replace_status(self, resource: Resource, body: Object, status: Object) -> Object | None:
        """Replace an object's status, or fail with 409 if the object has changed.

        A patch would cost the API server a quarter more.
        """
        return await self._unless_missing(
            "PUT", f"{resource.path_of(body)}/status", body | {"status": status}
        )

    async def set_finalizer(self, resource: Resource, body: Object, *, present: bool) -> Object | None:
        """Add or remove jobferry's finalizer, or fail with 409 if the object has changed."""
        metadata = body["metadata"]
        others = [name for name in metadata.get("finalizers", []) if name != names.FINALIZER]
        finalizers = [*others, names.FINALIZER] if present else others
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}}
        return await self.merge(resource.path_of(body), patch)

    async def replace(self, path: str, body: Object) -> Object | None:
        return await self._unless_missing("PUT", path, body)

    async def delete(self, path: str, preconditions: Object, *, at_once: bool = False) -> Object | None:
        """Delete an object. `at_once` gives a pod no grace period."""
        options = {"preconditions": preconditions} | ({"gracePeriodSeconds": 0} if at_once else {})
        return await self._unless_missing("DELETE", path, options)

    async def _unless_missing(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Object | None:
        try:
            return await self._request(method, path, body, content_type)
        except ApiError as error:
            # After a write, the object is dropped from the cache. A proxy's 404 must not cause that.
            if error.status == 404 and (method == "GET" or str(error).endswith('" not found')):
                return None
            raise

    async def _request(
        self,
        method: str,
        path: str,
        body: object = None,
        content_type: str = "application/json",
        query: Mapping[str, str] | None = None,
    ) -> Object:
        headers = {"Content-Type": content_type, "Accept": "application/json"}
        with _answered("The API server"):
            return await _decoded(await self._send(method, path, body, query or {}, headers, _TIMEOUT))

    async def _send(
        self,
        method: str,
        path: str,
        body: object,
        query: Mapping[str, str],
        headers: Mapping[str, str],
        timeout: float | aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        return await self.authenticated(lambda login: login.send(method, path, body, query, headers, timeout))


async def ask_operator(
    url: str,
    query: Mapping[str, str],
    headers: Mapping[str, str],
    body: bytes | AsyncIterable[bytes] | None = None,
) -> bytes:
    """Send a GET straight to the operator, or with a body a POST, and return the answer.

    It bypasses the API server, and so carries none of the cluster's credentials.
    """
    with _answered(f"The operator at {url.split('/')[2]}"):
        timeout = aiohttp.ClientTimeout(total=None, connect=_TIMEOUT, sock_read=4 * _TIMEOUT)
        method, data = (
            "GET" if body is None else "POST",
            io.BytesIO(body) if isinstance(body, bytes) else body,
        )
        async with aiohttp.request(
            method, url, params=query, headers=headers, data=data, timeout=timeout
        ) as response:
            if response.status >= 400:
                await _decoded(response)
            return await response.read()


@contextlib.contextmanager
def _answered(who: str) -> Iterator[None]:
    """Turn a network error into an `ApiError` with status 0, which says that `who` did not answer."""
    try:
        yield
    except (aiohttp.ClientError, OSError, ssl.SSLError) as error:
        raise ApiError(0, f"{who} did not answer: {str(error) or 'timed out'}") from error


async def _decoded(response: aiohttp.ClientResponse) -> Object:
    """Return a response's JSON, or raise `ApiError` if it is an error or is not JSON."""
    text = await response.read()
    try:
        answer: Object = json.loads(text)
    except ValueError:
        raise ApiError(max(response.status, 400), text[:200].decode(errors="replace")) from None
    if response.status >= 400:
        raise ApiError(response.status, answer.get("message", ""))
    return answer
