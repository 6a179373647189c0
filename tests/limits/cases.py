"""Jobs and replies at each limit and far past it. Run as a program, it tries them under a cap."""

import asyncio
import base64
import gc
import json
import resource
import zlib

from jobferry.api import indexes
from jobferry.api.schema import MAX_TEXT
from jobferry.api.status import JobStatus
from jobferry.backends.registry import CAPABILITIES
from jobferry.controller.job.references import References
from jobferry.controller.job.rows import ArrayRows
from jobferry.dispatch import log_tail
from jobferry.errors import BackendError, Refusal
from jobferry.plan.builder import make_plan
from jobferry.transport.base import LocalTransport
from jobferry.transport.shell import Shell
from tests.unit.builders import PLACE, backend_spec, job

MEMORY, CPU_SECONDS = 320 * 2**20, 30
"""Beyond what the imports take, for all cases together."""
MIB = 2**20
KEY = {"configMapKeyRef": {"name": "map", "key": "key"}}
SHEET = {"array": {"itemsFrom": KEY}}


class Api:
    """Answers for any name with the same ConfigMap."""

    def __init__(self, data):
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
        self._body = {"metadata": {"resourceVersion": "1"}, "binaryData": encoded}

    async def get(self, path):
        return self._body


async def planned(value=b"", **spec):
    api, asked = Api({"key": value}), job(**spec)
    if "scriptFrom" in spec:
        asked = asked.but(spec=asked.spec.but(command=[]))
    references = References(api, asked, set())
    table = await ArrayRows(api).of(asked, references)
    make_plan(asked, backend_spec(), CAPABILITIES["slurm"], await references.resolved("site"))
    return f"taken, with {table.count} tasks" if table.count else "taken"


def variables(count):
    return [{"name": f"V{number}", "valueFrom": KEY} for number in range(count)]


def inputs(count):
    return [{"path": str(number), **KEY} for number in range(count)]


def columns(count, width):
    return b",".join(b"c%d" % number + b"x" * width for number in range(count)) + b"\n"


async def replaced_rows(piece, count):
    packer = zlib.compressobj(1)
    packed = b"".join(packer.compress(piece) for _ in range(count)) + packer.flush()
    api = Api({"rows.json.zlib": packed, "key": b"a\n1\n"})
    array = {"total": 1, "remaining": indexes.pack(1), "rows": "digest", "placement": PLACE.to_json()}
    asked = job(**SHEET).but(status=JobStatus.model_validate({"array": array}))
    await ArrayRows(api).of(asked, References(api, asked, set()))


async def reply(command):
    return f"read {len((await Shell(LocalTransport()).run({'step': command}))['step'].out) // MIB} MiB"


async def masked(masks):
    return log_tail.tail(["a" * 2**14], masks)[:3]


# By name: what is tried, and words of the answer.
CASES = {
    "the largest script": (lambda: planned(b"#" * MAX_TEXT, scriptFrom=KEY), "taken"),
    "a larger script": (lambda: planned(b"#" * MIB, scriptFrom=KEY), "at most 128 KiB"),
    "a script of directives": (lambda: planned(script="#SBATCH --qos=a\n" * 8000), "taken"),
    "the largest environment": (lambda: planned(b"x" * 131_000, env=variables(8)), "taken"),
    "a larger environment": (lambda: planned(b"x" * 131_000, env=variables(1000)), "more than 1 MiB in all"),
    "a larger variable": (lambda: planned(env=[{"name": "A", "value": "é" * 70_000}]), "Variable A has more"),
    "larger arguments": (lambda: planned(args=["x" * 1000] * 1100), "more than 1 MiB in all"),
    "the largest inputs": (lambda: planned(b"x" * MIB, inputs=inputs(4)), "taken"),
    "larger inputs": (lambda: planned(b"x" * MIB, inputs=inputs(128)), "more than 4 MiB in all"),
    "too many large objects": (
        lambda: planned(
            b"x" * MIB,
            inputs=[{"path": str(n), "configMapKeyRef": {"name": f"m{n}", "key": "key"}} for n in range(128)],
        ),
        "more than 16 MiB in all",
    ),
    "the longest sheet": (lambda: planned(b"a,b\n" + b"1234,5678\n" * 100_000, **SHEET), "100000 tasks"),
    "a longer sheet": (lambda: planned(b"a\n" + b"1\n" * 500_000, **SHEET), "more than 100000 rows"),
    "a wider sheet": (lambda: planned(columns(100_000, 0) + b"1,2\n", **SHEET), "more than 256 names"),
    "a sheet that swells": (
        lambda: planned(columns(256, 250) + (b"1,2" + b"," * 254 + b"\n") * 3800, **SHEET),
        "more than 16 MiB",
    ),
    "a header of empty cells": (
        lambda: planned(b"a,b" + b"," * 500_000 + b"\n" + b"1,2\n" * 20_000, **SHEET),
        "20000 tasks",
    ),
    "rows that unpack to 400 MiB": (lambda: replaced_rows(b" " * MIB, 400), "this run's rows is gone"),
    "rows that are all brackets": (lambda: replaced_rows(b"[{}," * 2**18, 30), "this run's rows is gone"),
    "the largest reply": (lambda: reply(f"head -c {63 * MIB} /dev/zero"), "read 63 MiB"),
    "an endless reply": (lambda: reply("cat /dev/zero"), "more than 64 MiB"),
    "a long mask": (lambda: masked(["b" * MIB]), "aaa"),
    "masks that nearly match": (lambda: masked([f"{'a' * 2**14}{n}" for n in range(64)]), "aaa"),
}


def main():
    with open("/proc/self/statm") as sizes:
        taken = int(sizes.read().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (taken + MEMORY,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
    for name, (attempt, _) in CASES.items():
        try:
            answer = asyncio.run(attempt())
        except (Refusal, BackendError) as refusal:
            answer = str(refusal)
        print(json.dumps([name, answer]), flush=True)
        gc.collect()


if __name__ == "__main__":
    main()
