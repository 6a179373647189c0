"""Tells a job that must wait under a limit on a resource from one that passes the limit by itself.

PBS refuses both in the same words, so limits.sh adds the job's amount and the limit to them.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from jobferry.transport.shell_source import load

FUNCTION = load(__package__, "limits.sh")

_REFUSAL = re.compile(
    r"would exceed (?:per-(?P<each>user|group|project) |(?P<kind>user|group|project) (?P<name>\S+)'s )?"
    r"limit on resource (?P<resource>\S+) in (?:complex|queue \S+)(?P<waiting> for jobs in 'Q' state)?"
)
_ASKED = re.compile(r"^The job asks for ([0-9.]+)b?$", re.MULTILINE)
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,9})?"
_BYTES_PER_WORD = 8


def amounts(words: Sequence[str]) -> str:
    """Sum what qsub's options request over all chunks, as in `ncpus=8 mem=1024b`."""
    requests = dict(
        request.partition("=")[::2]
        for flag, value in pairwise(words)
        if flag == "-l"
        for request in value.split(",")
    )
    totals = Counter[str]()
    sizes = set()
    for count, chunk in [(1, requests), *_chunks(requests.get("select", ""))]:
        for name, text in chunk.items():
            if re.fullmatch(r"[\w-]+", name, re.ASCII) and (amount := _amount(text)) is not None:
                totals[name] += int(count * amount)
                sizes |= {name} if text[-1].isalpha() else set()
    del totals["select"]
    return " ".join(f"{name}={total}{'b' * (name in sizes)}" for name, total in totals.items())


def is_passed_alone(said: str) -> bool:
    """True if the output of jf_qsub shows that the job would pass the limit in an empty queue too."""
    refusal = _REFUSAL.search(said)
    if not refusal:
        return False
    attribute = "queued_jobs_threshold_res" if refusal["waiting"] else "max_queued_res"
    lines = re.findall(rf"{attribute}\.{re.escape(refusal['resource'])} = (.*)", said)
    kind = refusal["each"] or refusal["kind"]
    entity = f"{kind[0]}:{refusal['name'] or 'PBS_GENERIC'}" if kind else "o:PBS_ALL"
    found = re.search(rf"\[{re.escape(entity)} ?= ?([^\]]+)\]", "".join(lines).replace('"', ""))
    limit, asked = _amount(found[1]) if found else None, _ASKED.search(said)
    return limit == 0 or bool(limit and asked and float(asked[1]) > limit)


def _chunks(select: str) -> list[tuple[int, dict[str, str]]]:
    """Parse a value of `select` into each chunk's count and resources."""
    chunks = []
    for chunk in filter(None, select.split("+")):
        first = chunk.partition(":")[0]
        values = dict(part.partition("=")[::2] for part in chunk.split(":"))
        chunks.append((int(first) if re.fullmatch("[0-9]{1,9}", first) else 1, {"nodect": "1", **values}))
    return chunks


def _amount(text: str) -> float | None:
    """Read a count, a size in bytes or a duration in seconds."""
    if re.fullmatch(f"{_NUMBER}(:{_NUMBER}){{0,2}}", text):
        return float(sum(float(part) * 60**place for place, part in enumerate(reversed(text.split(":")))))
    if size := re.fullmatch(f"({_NUMBER})([kmgtp]?)([bw]?)", text.lower()):
        unit = 1 << 10 * ("kmgtp".index(size[2]) + 1) if size[2] else 1
        return float(size[1]) * unit * (_BYTES_PER_WORD if size[3] == "w" else 1)
    return None
