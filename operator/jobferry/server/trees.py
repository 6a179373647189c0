"""Lists and reads the files below one folder of a site, for `jobferry cp` and `jobferry folders --copy`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from jobferry.jobscript.reading import FileReader
from jobferry.kube.client import Object
from jobferry.server.http import HttpError
from jobferry.server.reading import Query, absent, encoded, number, steps_of

VERBS = ("listing", "file", "archive")


@dataclass(frozen=True)
class Tree:
    """A folder that a user may read. `folders` lead to it from `base`, which is trusted."""

    reader: FileReader
    base: str
    folders: Sequence[str]
    readable: re.Pattern[str] | None = None
    """Matches the paths that may be read, if not all may."""

    async def answer(self, verb: str, query: Query, body: bytes) -> Object | bytes:
        """Answer one of `VERBS`. The body of `archive` has a path on each line."""
        if verb == "archive":
            paths = (steps_of(line) for line in body.decode(errors="replace").split("\n") if line)
            return await self.reader.archive(self.base, self.folders, [self._checked(one) for one in paths])
        steps = steps_of(query.get("path", ""))
        if verb == "listing":
            return await self._listing(steps)
        self._checked(steps)
        piece = await self.reader.piece(self.base, [*self.folders, *steps], number(query, "offset"))
        if piece is None:
            raise absent(self.base, [*self.folders, *steps])
        return encoded(piece)

    async def _listing(self, steps: list[str]) -> Object:
        """List what a path leads to, and give the path to it that has no link."""
        if (listing := await self.reader.listing(self.base, self.folders, steps)) is None:
            raise absent(self.base, [*self.folders, *steps])
        self._checked([listing.path])
        shown = (
            one for one in listing.entries if self._allows("/".join(filter(None, [listing.path, one.path])))
        )
        return {"path": listing.path, "matched": listing.matched, "entries": [vars(one) for one in shown]}

    def _allows(self, path: str) -> bool:
        return not self.readable or bool(self.readable.fullmatch(path))

    def _checked(self, steps: Sequence[str]) -> str:
        if not self._allows(path := "/".join(steps)):
            raise HttpError(422, f"{path} is neither in a working folder nor a log")
        return path
