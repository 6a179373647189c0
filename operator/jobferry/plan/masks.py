"""Finds the texts that give a Secret away, which no status may show."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

SHORTEST = 4
_SENSITIVE_NAME = re.compile(r"pass|pwd|pin\b|secret|token|key", re.IGNORECASE)
_PORT = re.compile(r"[0-9]{1,5}")
_TRUTH_VALUES = {"true", "false", "null", "none"}
_SETTING = re.compile(r"""(?:export )?([\w.-]{1,100})[ \t]{0,100}[=:][ \t]{0,100}["']?(.*?)["']?""")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


@dataclass(frozen=True)
class Masks:
    """The texts to hide in a job's output, and the Secrets that they came from."""

    texts: tuple[str, ...] = ()
    version: str | None = None
    """Changes whenever one of those Secrets does, and tells nothing of their values. None without texts."""

    def __repr__(self) -> str:
        return f"Masks(version={self.version})"


def texts_of(values: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """Return the secret parts of these keys' values, each also as `set -x` and JSON would print it."""
    found: set[str] = set()
    for key, value in values:
        for name, text in _parts(key, value):
            if not _is_ordinary(name, text):
                found.update(_spellings(text))
    return tuple(sorted(found))


def _spellings(text: str) -> Iterator[str]:
    yield text
    yield text.replace("'", r"'\''")
    yield json.dumps(text)[1:-1]
    yield json.dumps(text, ensure_ascii=False)[1:-1]
    # bash writes $'...' for a tab, and in the C locale for all that is not ASCII.
    escaped = text.translate({ord("\\"): r"\\", ord("'"): r"\'", ord("\t"): r"\t"})
    yield escaped
    yield re.sub(rb"[^ -~]", lambda byte: b"\\%03o" % byte[0][0], escaped.encode()).decode()


def _parts(key: str, value: str) -> Iterator[tuple[str, str]]:
    """Yield each line of a value and each piece that a job may print alone, with the name that it goes by."""
    for name, text in [(key, value), *_json_fields(key, value)]:
        for line in map(str.strip, text.splitlines()):
            yield name, line
            yield from (("password", password) for password in _URL_PASSWORD.findall(line))
            if (setting := _SETTING.fullmatch(line)) and _SENSITIVE_NAME.search(setting[1]):
                yield setting[1], setting[2]


def _json_fields(key: str, value: str) -> Iterator[tuple[str, str]]:
    """Yield the strings in a value that is JSON, each with the name of its field."""
    try:
        left = [(key, json.loads(value))]
    except (ValueError, RecursionError):
        return
    while left:
        name, node = left.pop()
        if isinstance(node, dict):
            left += node.items()
        elif isinstance(node, list):
            left += ((name, item) for item in node)
        elif isinstance(node, str):
            # JSON can spell half of a surrogate pair, which no file can hold.
            yield name, node.encode(errors="replace").decode()


def _is_ordinary(name: str, text: str) -> bool:
    """True for a text that results hold by chance, such as a port number. A PIN is told apart by its name."""
    if len(text) < SHORTEST or text.lower() in _TRUTH_VALUES:
        return True
    return bool(_PORT.fullmatch(text)) and not _SENSITIVE_NAME.search(name)
