"""The HTTP session that kopf is given, and the only code that knows what kopf's requests look like.

kopf has no setting for any of these, so the session's middleware does them:

- It begins each new watch at the version of the informer's own list. This is the only change to a URL. The
  informer has to list in any case, since kopf tells neither when its list ends nor what that list lacks. A
  second list by kopf would cost 4 s of CPU and 13 MiB for 10,000 jobs, at each start and each expired watch.
- It reports whether each watch works. kopf retries in silence, and would look healthy while cut off.
- It sends the operator's credentials, and renews them after a 401.
- It makes kopf retry after a 403, 404 or 5xx.

tests/unit/test_informer.py fails if a release of kopf changes the requests that this relies on.
"""

import logging
import time
from collections.abc import Awaitable, Callable

import aiohttp
import kopf

from jobferry.kube.client import Api, ApiError, Login
from jobferry.kube.health import Health

# Each new request shows that the watch works, and resumes where the last one ended.
_WATCH_SECONDS = 60
_TIMEOUT = aiohttp.ClientTimeout(total=_WATCH_SECONDS + 10, sock_connect=30)

log = logging.getLogger(__name__)


def watch_name(path: str) -> str:
    """Name the watch of an API path, such as `pods` or `lab/pods`, whatever a proxy puts in front."""
    return path.partition("/namespaces/")[2] or path.rpartition("/")[2]


class KopfSession:
    """Carries kopf's requests. `relist` takes a watch's name, lists its objects, and returns the version."""

    def __init__(self, api: Api, health: Health, relist: Callable[[str], Awaitable[int]]) -> None:
        self._api, self._health, self._relist = api, health, relist
        self._quiet: dict[str, tuple[int, float]] = {}
        """The first version and the start time of each watch that may have had no event since its list."""

    def configure(self, settings: kopf.OperatorSettings) -> None:
        """Set the options of kopf that the middleware relies on."""
        settings.watching.server_timeout = _WATCH_SECONDS
        settings.watching.client_timeout = _TIMEOUT.total
        settings.watching.connect_timeout = _TIMEOUT.sock_connect
        # kopf then makes no list, and marks each watch that starts over with `sendInitialEvents`.
        settings.watching.initial_streaming = True

    def open(self) -> kopf.AiohttpSession:
        """Make the result of a login handler. kopf's own login would prefer a pod's account to KUBECONFIG."""
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            trust_env=True,
            middlewares=[self._track_watch, _retry_errors, self._send_authenticated],
        )
        return kopf.AiohttpSession(server=self._api.login.configuration.host, aiohttp_session=session)

    async def _track_watch(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Give a new watch its first version, and report whether the API server accepts the watch."""
        if "watch" not in request.url.query:
            return await handler(request)
        name, good = watch_name(request.url.path), False
        try:
            if "sendInitialEvents" in request.url.query:
                url = request.url.without_query_params("sendInitialEvents", "resourceVersionMatch")
                request.url = url.update_query(resourceVersion=await self._first_version(name))
            else:
                self._quiet.pop(name, None)
            response = await handler(request)
            good = response.ok
            return response
        finally:
            self._health.report(name, good=good)

    async def _first_version(self, name: str) -> int:
        """Return the version at which a watch begins when kopf has none.

        kopf also has none after a watch without events. If that watch lasted, its version still serves:
        an expired one would have ended it at once.
        """
        version, began = self._quiet.pop(name, (0, 0))
        if not version or time.monotonic() - began < _WATCH_SECONDS / 2:
            try:
                version = await self._relist(name)
            except ApiError as error:
                raise aiohttp.ClientConnectionError(str(error)) from error
        self._quiet[name] = version, time.monotonic()
        return version

    async def _send_authenticated(
        self, request: aiohttp.ClientRequest, _: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Send one of kopf's GET requests with the operator's credentials, renewing them if need be.

        kopf must see no 401. It would close its session under the other watches, and they would crash.
        """

        async def send(login: Login) -> aiohttp.ClientResponse:
            options = await login.request_options()
            return await request.session.get(request.url, timeout=_TIMEOUT, middlewares=(), **options)

        try:
            return await self._api.authenticated(send)
        except ApiError as error:
            log.warning("The watch of %s is interrupted: %s", watch_name(request.url.path), error)
            raise aiohttp.ClientConnectionError(str(error)) from error


async def _retry_errors(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Turn a 403, 404 or 5xx into a lost connection, which kopf retries for ever.

    After the errors themselves kopf gives up, and can hang as it does.
    """
    response = await handler(request)
    if response.status in (403, 404) or response.status >= 500:
        response.close()
        raise aiohttp.ClientConnectionError(f"The API server answered {response.status} {response.reason}")
    return response
