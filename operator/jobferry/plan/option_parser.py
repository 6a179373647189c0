"""Reads the options of the submit commands that spell them `-x VALUE`, as bsub and each qsub do."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jobferry.errors import Refusal
from jobferry.plan import native
from jobferry.plan.native import Option, OptionSpec


@dataclass(frozen=True, kw_only=True)
class OptionParser:
    """Parses a submit command's words by tables of its options."""

    option_specs: Mapping[str, OptionSpec]
    """By option, with its dash."""
    arity: Mapping[str, int] = field(default_factory=dict)
    """How many values an option takes, where that is not one."""
    lists: Mapping[str, Mapping[str, OptionSpec]] = field(default_factory=dict)
    """The options that take `name=value,name=value`, and what each name means. Each pair stands alone."""
    attached: bool = False
    """Options are single letters that may be bundled, and a value may follow without a space."""

    def split(self, words: Sequence[str]) -> list[Option]:
        """Parse words into options. Raises `Refusal` for a stray word or a missing value."""
        options, rest = [], deque(words)
        while rest:
            word = rest.popleft()
            if not word.startswith("-") or not word.strip("-"):
                raise native.stray(word)
            flag = word[:2] if self.attached and not word.startswith("--") else word
            count = self.arity.get(flag, 1)
            if tail := word.removeprefix(flag):
                rest.appendleft(tail if count else f"-{tail}")
            if len(rest) < count:
                raise Refusal(f"{flag} needs {'a value' if count == 1 else f'{count} values'}")
            options += self._options(flag, [rest.popleft() for _ in range(count)])
        return options

    def _options(self, flag: str, values: list[str]) -> list[Option]:
        """Make the option for a flag, or one for each item if the flag takes a list."""
        if flag not in self.lists:
            return [Option((flag, *values), self.option_specs.get(flag, native.PLAIN), "".join(values[-1:]))]
        options = []
        for item in _items(values[0]):
            name, _, value = item.partition("=")
            options.append(Option((flag, item), self.lists[flag].get(name.strip(), native.PLAIN), value))
        return options


def _items(text: str) -> list[str]:
    """Split at the commas that are outside quotes."""
    items, quote = [""], ""
    for char in text:
        if char == "," and not quote:
            items.append("")
            continue
        if char in "'\"" and quote in ("", char):
            quote = "" if quote else char
        items[-1] += char
    return [item.strip() for item in items if item.strip()]
