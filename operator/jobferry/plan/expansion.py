"""Replaces `$(NAME)` as Kubernetes does, for a job with `container.expandVariables`."""

import re
from collections.abc import Collection, Mapping, Sequence

from jobferry.api.schema import MAX_TEXT
from jobferry.errors import Refusal

_REFERENCE = re.compile(r"\$\$|\$\(([^)]{0,1024})\)")


def names_in(text: str) -> list[str]:
    return [name for name in _REFERENCE.findall(text) if name]


def expanded(text: str, values: Mapping[str, str]) -> str:
    """Replace each known name once, and `$$` by `$`. Raises `Refusal` if no program could take the result."""
    if sum(len(values.get(name, "")) for name in names_in(text)) > MAX_TEXT:
        raise Refusal("With each $(NAME) replaced, an argument or a variable has more than 128 KiB")
    return _REFERENCE.sub(lambda found: "$" if found[1] is None else values.get(found[1], found[0]), text)


def arguments(words: Sequence[str], values: Mapping[str, str], secrets: Collection[str]) -> list[str]:
    """Expand a command's words. A Secret is refused, since every user of a node can read a command line."""
    for name in (name for word in words for name in names_in(word) if name in secrets):
        raise Refusal(
            f"$({name}) in command or args would show a Secret to all users of the node."
            f" Let the program read the variable, or a shell, as in: sh -c 'tool \"${name}\"'"
        )
    return [expanded(word, values) for word in words]
