"""The globs of `jobferry cp`. The site's shell expands one up to its first `**`, and this does the rest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile
from shlex import quote

SPECIAL = re.compile(r"[*?\[]")


def quoted(text: str) -> str:
    """Quote text for a shell, so that only a glob's own characters keep their meaning."""
    return re.sub(r"[^*?\[\]!\w./-]+", lambda run: quote(run[0]), text, flags=re.ASCII)


@dataclass(frozen=True)
class Glob:
    """A path with wildcards, as the names between its slashes."""

    steps: Sequence[str]

    @classmethod
    def of(cls, steps: Sequence[str]) -> "Glob | None":
        return cls(steps) if any(map(SPECIAL.search, steps)) else None

    @property
    def fixed(self) -> str:
        """The folders before the first wildcard."""
        return "/".join(takewhile(lambda step: not SPECIAL.search(step), self.steps))

    @property
    def shell(self) -> str:
        """A shell's glob for paths that hold all the matches."""
        steps = takewhile(lambda step: step != "**", self.steps)
        return "/".join(map(quoted, steps)) or "*"

    def covers(self, path: str) -> bool:
        """True if the path matches, or is inside a folder that does. A wildcard matches no leading dot."""
        places = self._with_skips({0})
        for name in path.split("/"):
            if name in (".", ".."):
                return False
            if len(self.steps) not in places:
                places = self._with_skips({after for place in places for after in self._after(place, name)})
        return len(self.steps) in places

    def _after(self, place: int, name: str) -> list[int]:
        step = self.steps[place]
        if name.startswith(".") and not step.startswith("."):
            return []
        return [place] if step == "**" else [place + 1] if fnmatchcase(name, step) else []

    def _with_skips(self, places: set[int]) -> set[int]:
        """Add the places that follow a `**`, which can stand for no folder at all."""
        for place, step in enumerate(self.steps):
            places |= {place + 1} if step == "**" and place in places else set()
        return places
