"""Where an attempt's output comes from: a site, through the operator, or a pod."""

import base64
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass

from jobferry.api import names
from jobferry.api.job import BatchJob
from jobferry.client.access import Access
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import Reporter
from jobferry.client.session import Session
from jobferry.kube.client import PODS

Attempts = dict[str, int]
"""The attempts' numbers by token or pod name, oldest first."""

Write = Callable[[str, bytes], None]
"""Takes stdout or stderr, and more of that stream."""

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
    key: str | None = None
    failed: bool = False
    run: int | None = None
    attempt: int | None = None
    tail: int | None = None


class SiteLogs:
    """Prints an attempt's output from a site, through the operator, and remembers how far it has read."""

    def __init__(self, access: Access, wanted: Wanted, write: Write, reporter: Reporter) -> None:
        self._access, self._wanted, self._write, self._reporter = access, wanted, write, reporter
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
                self._write(name.partition(".")[0], data)
                if position == piece["offset"] < size:
                    raise JobferryError(f"The site sent none of {name}. Does it have tail, head and base64?")
                self._offsets[token, name] = position
                behind |= position < min(size, ends.setdefault(name, size))
            if not behind:
                return

    def _opening(self, name: str, size: int, data: bytes) -> bytes:
        """Cut a file's first piece down to --tail, or else warn if the file is very large."""
        if (tail := self._wanted.tail) is not None:
            return b"".join(data.splitlines(keepends=True)[-tail:]) if tail else b""
        if size >= _LARGE:
            self._reporter.say(
                f"{name.partition('.')[0]} has {size / 2**30:.1f} GiB; --tail 100 would show only its end"
            )
        return data


class PodLogs:
    """Prints an attempt's output from its pod, through the API server."""

    def __init__(self, session: Session, wanted: Wanted, write: Write) -> None:
        self._session, self._wanted, self._write = session, wanted, write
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
            self._write("stdout", chunk)


def to_console(name: str, data: bytes) -> None:
    """Print output on the stream of the same name. Those of a notebook take only text."""
    stream = sys.stdout if name == "stdout" else sys.stderr
    if b"\0" in data and stream.isatty():
        raise JobferryError("The log is binary, and would garble the terminal. Redirect it to a file")
    stream.flush()
    if hasattr(stream, "buffer"):
        stream.buffer.write(data)
    else:
        stream.write(data.decode(errors="replace"))
    stream.flush()
