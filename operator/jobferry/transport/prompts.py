"""A host's questions: which of them asks for the password, and who answers the others."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

_ACCOUNT = re.compile(r"\S+@\S+|[`'][^`' ]+'")
_PASSWORD = re.compile(r"(\w+ ){0,3}password( for)?( \w+)?[ :]*")
_CHANGE = re.compile(r"\b(new|old|current|expired)\b")
_ONE_TIME = re.compile(
    r"one.?time|single.use|\b[th]?otp\b|\boath\b|code\b|token|\bpin\b|factor|\b[2m]fa\b|\bduo\b|yubi"
    r"|authenticator|securid|verification"
)


class Prompt(NamedTuple):
    """One question of a host."""

    text: str
    echo: bool = False
    """The answer may be shown as it is typed."""


class Person(Protocol):
    """Somebody who reads what hosts say during a login, and answers their prompts."""

    def tell(self, text: str) -> None: ...

    async def ask(self, address: str, prompts: Sequence[Prompt]) -> list[str]:
        """Return an answer for each prompt. `address` is USER@HOST."""


def wants_one_time_password(text: str, user: str) -> bool:
    return bool(_ONE_TIME.search(_wording(text, user)))


def wants_password(prompt: str, user: str) -> bool:
    """True if a prompt asks for the account's password.

    Only the plain forms count, since what is typed for a code goes to another service.
    """
    words = _wording(prompt, user)
    return bool(_PASSWORD.fullmatch(words)) and not (_CHANGE.search(words) or _ONE_TIME.search(words))


def _wording(text: str, user: str) -> str:
    """Normalise a prompt, and remove the names of the user and the host, which could be any word."""
    return " ".join(_ACCOUNT.sub(" ", text.replace(f" for {user}:", ":")).lower().split())
