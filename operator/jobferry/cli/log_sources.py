"""Where an attempt's output comes from: a site, through the operator, or a pod."""

import base64
import json
import sys
from dataclasses import dataclass
from typing import TextIO

from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.cli.access import Access
from jobferry.cli.console import CliError, say
from jobferry.cli.session import Session
from jobferry.kube.client import PODS

Attempts = dict[str, int]
"""The attempts' numbers by token or pod name, oldest first."""

_FILES = ("stdout", "stdout.file", "stderr", "stderr.file")
_TAIL_WINDOW = 4 * 2**20
_LARGE = 2**30


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The options of `jobferry logs`, which say what part of a job's output to show."""

    follow: bool = False
    from_start: bool = False
    """Begin with the first attempt, and not the latest."""
    index: int | None = None
    run: int | None = None
    attempt: int | None = None
    tail: int | None = None


class SiteLogs:
    """Prints an attempt's output from a site, through the operator, and remembers how far it has read."""

    def __init__(self, access: Access, wanted: Wanted) -> None:
        self._access, self._wanted = access, wanted
        self._offsets: dict[tuple[str, str], int] = {}

    async def attempts(self, job: BatchJob) -> Attempts:
        task = {"index": self._wanted.index, "run": self._wanted.run}
        return dict((await self._access.get("attempts", task))["attempts"])

    async def show_new(self, token: str) -> None:
        """Print what an attempt has written since the last call.

        It stops where each file ended at the first request, since a job may write faster than this reads.
        """
        start, ends = 0 if self._wanted.tail is None else -_TAIL_WINDOW, dict[str, int]()
        while True:
            offsets = {name: self._offsets.get((token, name), start) for name in _FILES}
            behind = False
            for name, piece in (await self._access.get("logs", {"token": token, **offsets})).items():
                data, size = base64.b64decode(piece["data"]), piece["size"]
                position = min(piece["offset"], size) + len(data)
                if (token, name) not in self._offsets:
                    data = self._opening(name, size, data)
                _write(sys.stdout if name.startswith("stdout") else sys.stderr, data)
                if position == piece["offset"] < size:
                    raise CliError(f"The site sent none of {name}. Does it have tail, head and base64?")
                self._offsets[token, name] = position
                behind |= position < min(size, ends.setdefault(name, size))
            if not behind:
                return

    def _opening(self, name: str, size: int, data: bytes) -> bytes:
        """Cut a file's first piece down to --tail, or else warn if the file is very large."""
        if (tail := self._wanted.tail) is not None:
            return b"".join(data.splitlines(keepends=True)[-tail:]) if tail else b""
        if size >= _LARGE:
            say(f"{name.partition('.')[0]} has {size / 2**30:.1f} GiB; --tail 100 would show only its end")
        return data


class PodLogs:
    """Prints an attempt's output from its pod, through the API server."""

    def __init__(self, session: Session, wanted: Wanted) -> None:
        self._session, self._wanted = session, wanted
        self._shown: set[str] = set()

    async def attempts(self, job: BatchJob) -> Attempts:
        """List the pods of the wanted run whose command has started."""
        labels: dict[str, object] = {
            names.OWNER_LABEL: job.metadata.uid,
            names.RUN_LABEL: self._wanted.run or job.status.run or 1,
        }
        if self._wanted.index is not None:
            labels[names.INDEX_LABEL] = self._wanted.index
        query = {"labelSelector": ",".join(f"{name}={value}" for name, value in labels.items())}
        chunks = self._session.api.stream(PODS.path(self._session.namespace), query)
        pods = json.loads(b"".join([chunk async for chunk in chunks]))["items"]
        started = sorted(
            (own["creationTimestamp"], int(own["labels"][names.ATTEMPT_LABEL]), own["name"])
            for pod in pods
            for container in pod["status"].get("containerStatuses", [])
            if container["name"] == "main"
            and "waiting" not in container["state"]
            and (own := pod["metadata"])
        )
        return {name: number for _, number, name in started}

    async def show_new(self, pod: str) -> None:
        """Print a pod's log, unless it has been printed. With --follow, this lasts until the pod ends."""
        if pod in self._shown:
            return
        self._shown.add(pod)
        query = {"container": "main", "follow": str(self._wanted.follow).lower()}
        if self._wanted.tail is not None:
            query["tailLines"] = str(self._wanted.tail)
        async for chunk in self._session.api.stream(f"{PODS.path(self._session.namespace, pod)}/log", query):
            _write(sys.stdout, chunk)


def _write(stream: TextIO, data: bytes) -> None:
    if b"\0" in data and stream.isatty():
        raise CliError("The log is binary, and would garble the terminal. Redirect it to a file")
    stream.buffer.write(data)
    stream.buffer.flush()
