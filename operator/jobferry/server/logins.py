"""Passes a site's prompts to `jobferry login`, and the answers back. It keeps and logs none of them."""

import asyncio
import contextlib
import secrets
from collections.abc import Sequence

from jobferry.api.access import BackendLogin, LoginStatus
from jobferry.controller.backend.reconciler import BackendReconciler
from jobferry.controller.backend.running import RunningBackend
from jobferry.errors import BackendError
from jobferry.kube.cache import Cache, Key
from jobferry.kube.client import Api, Object
from jobferry.kube.writer import Writer
from jobferry.server.access import TicketReconciler
from jobferry.server.bodies import Bodies
from jobferry.server.http import HttpError, Request
from jobferry.transport.prompts import Prompt
from jobferry.transport.sealing import Unsealer

_LONGEST_REQUEST = 20
_CHECK_PATIENCE = 60
_MOST_TEXTS, _LONGEST_TEXT = 50, 8192


class _Dialogue:
    """One login, in which the holder of a BackendLogin's ticket is the person."""

    def __init__(self, backends: BackendReconciler, login: BackendLogin) -> None:
        self._texts: list[str] = []
        self._question: Object | None = None
        self._answers: asyncio.Future[list[str]] | None = None
        self._news = asyncio.Event()
        self.task = asyncio.create_task(self._log_in(backends, login.spec.backend, login.metadata.namespace))
        self.task.add_done_callback(lambda _: self._news.set())

    def tell(self, text: str) -> None:
        self._texts = [*self._texts, text[-_LONGEST_TEXT:]][-_MOST_TEXTS:]
        self._news.set()

    async def ask(self, address: str, prompts: Sequence[Prompt]) -> list[str]:
        self._answers = asyncio.get_running_loop().create_future()
        self._question = {"id": secrets.token_hex(8), "address": address, "prompts": [*prompts]}
        self._news.set()
        try:
            return await self._answers
        finally:
            self._question = self._answers = None

    def answer(self, sealed: bytes, unsealer: Unsealer) -> None:
        """Hand on the answers to the open question. Those to an earlier one, or sent twice, go nowhere."""
        question = self._question
        answers = question and unsealer.answers(sealed, question["id"])
        if question and answers and self._answers and len(answers) == len(question["prompts"]):
            self._question = None
            if not self._answers.done():
                self._answers.set_result(answers)

    async def next_step(self) -> Object:
        """Wait a while for news, and return what the site has said, with any question or the result."""
        if not (self._texts or self._question or self.task.done()):
            self._news.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), _LONGEST_REQUEST)
        texts, self._texts = self._texts, []
        if not self.task.done():
            return {"texts": texts, "question": self._question}
        return {
            "texts": texts,
            **({"error": "The login was given up"} if self.task.cancelled() else self.task.result()),
        }

    async def _log_in(self, backends: BackendReconciler, name: str, namespace: str) -> Object:
        def find() -> RunningBackend | str:
            return backends.for_login(name, namespace)

        if isinstance(running := find(), RunningBackend):
            await backends.reach(namespace, running, connect=False)
        if isinstance(running := find(), str):
            return {"error": running}
        if not (transport := running.worker.backend.transport):
            return {"error": f"A backend of type {running.resource.spec.type} has no login"}
        was_connected = transport.is_connected
        try:
            await transport.log_in(self)
        except BackendError as error:
            return {"error": str(error)}
        # An edit may have replaced the worker meanwhile.
        if isinstance(running := find(), str):
            return {"error": running}
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(running.worker.check(), _CHECK_PATIENCE)
        failure = running.worker.not_ready
        return {
            "done": True,
            "wasConnected": was_connected,
            "notReady": failure and f"{failure.reason}: {failure}",
        }


class LoginRequests:
    """Runs one dialogue for each BackendLogin, until that object is gone."""

    def __init__(
        self, api: Api, cache: Cache, writer: Writer, backends: BackendReconciler, address: str | None
    ) -> None:
        self._cache, self._backends, self._unsealer, self._bodies = cache, backends, Unsealer(), Bodies()
        answer = LoginStatus(address=address, public_key=self._unsealer.public_key)
        self.tickets = TicketReconciler(BackendLogin, api, cache, writer, answer)
        self._dialogues: dict[str, _Dialogue] = {}
        """By the UID of the BackendLogin."""
        cache.listeners.append(self._changed)

    async def answer(self, request: Request) -> Object:
        """Check a request's ticket, take any answers from its body, and return the next step."""
        login = self.tickets.admitted(request)
        if login.status.public_key != self._unsealer.public_key:
            raise HttpError(410, "Another replica of the operator leads now. Log in again")
        if login.metadata.uid not in self._dialogues:
            self._dialogues[login.metadata.uid] = _Dialogue(self._backends, login)
        dialogue = self._dialogues[login.metadata.uid]
        async with self._bodies.of(request, login.metadata.namespace) as sealed:
            dialogue.answer(sealed, self._unsealer)
        return await dialogue.next_step()

    def _changed(self, key: Key, body: Object) -> None:
        if not self._cache.version(key) and (dialogue := self._dialogues.pop(body["metadata"]["uid"], None)):
            dialogue.task.cancel()
