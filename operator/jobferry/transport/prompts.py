"""Tells a host's request for the password from its other questions."""

import re

_ACCOUNT = re.compile(r"\S+@\S+|[`'][^`' ]+'")
_PASSWORD = re.compile(r"(\w+ ){0,3}password( for)?( \w+)?[ :]*")
_CHANGE = re.compile(r"\b(new|old|current|expired)\b")
_ONE_TIME = re.compile(
    r"one.?time|single.use|\b[th]?otp\b|\boath\b|code\b|token|\bpin\b|factor|\b[2m]fa\b|\bduo\b|yubi"
    r"|authenticator|securid|verification"
)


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
