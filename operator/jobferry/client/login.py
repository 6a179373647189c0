"""Logs the operator in to a site, with the user's answers to the site's prompts."""

import contextlib
import getpass
import json
import math
import re
import sys
from collections.abc import Callable

from jobferry.client.access import Access
from jobferry.client.errors import JobferryError
from jobferry.client.loop import Loop
from jobferry.client.session import Session
from jobferry.kube.client import LOGINS, ApiError, Object
from jobferry.transport.sealing import seal

Ask = Callable[[str, bool], str]
"""Takes a prompt and whether its answer may be shown, and returns that answer."""


class _Login(Access):
    kind, resource, door = "BackendLogin", LOGINS, "login"
    # A new object would begin another login.
    renews_after = math.inf


def log_in(loop: Loop, backend: str, ask: Ask) -> bool:
    """Go through one login, and return False if the backend was connected already.

    `ask` runs in the caller's thread, where Ctrl-C reaches it.
    """

    async def begin(session: Session) -> tuple[_Login, Session]:
        return _Login(session, backend=backend), session

    login, session = loop.call(begin)
    try:
        body = b""
        while True:
            step = loop.call(lambda _, body=body: _step(login, session, body))  # type: ignore[misc]
            for text in [] if session.reporter.quiet else step["texts"]:
                print(_printable(text).rstrip("\n"), file=sys.stderr, flush=True)
            if "error" in step:
                raise JobferryError(step["error"])
            if step.get("notReady"):
                raise JobferryError(
                    f"The login worked, but backend {backend} is not ready: {step['notReady']}"
                )
            if step.get("done"):
                return not step["wasConnected"]
            body = _answers(step["question"], login.status.public_key or "", ask) if step["question"] else b""
    finally:
        loop.call(lambda _: login.__aexit__())


async def _step(login: _Login, session: Session, body: bytes) -> Object:
    try:
        step: Object = json.loads(await login.request("step", {}, body))
    except ApiError as error:
        if error.status == 403 and LOGINS.plural in str(error):
            raise JobferryError(
                f"You may not log in to the backends of namespace {session.namespace}. That takes the role"
                f" jobferry-login, or the verbs create, get and delete on {LOGINS.plural}"
            ) from error
        raise
    return step


def _answers(question: Object, public_key: str, ask: Ask) -> bytes:
    answers = []
    for text, echo in question["prompts"]:
        # A menu comes in the same prompt as its question.
        menu, newline, last = _printable(text).rpartition("\n")
        answers.append(ask(f"{menu}{newline}({_printable(question['address'])}) {last}", echo))
    return seal(answers, public_key, question["id"])


def _printable(text: str) -> str:
    """Remove control characters but for line ends, so that a site cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)


def on_terminal(prompt: str, echo: bool) -> str:
    """Ask on the terminal, or read the answer as a line of standard input where that is none."""
    with contextlib.suppress(EOFError):
        if sys.stdin.isatty() and not echo:
            return getpass.getpass(prompt)
        print(prompt, end="" if sys.stdin.isatty() else "\n", file=sys.stderr, flush=True)
        if line := sys.stdin.readline():
            return line.rstrip("\r\n")
    raise JobferryError("The input has ended, so the prompt got no answer")
