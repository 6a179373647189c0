"""Builds the manifest, and checks it as the operator would."""

import re
import shlex
import unicodedata
from typing import Any

from pydantic import ValidationError

from jobferry.api import names
from jobferry.api.backend import BackendSpec
from jobferry.api.campaign import MAX_TASKS
from jobferry.api.job import BatchJob
from jobferry.backends.registry import CAPABILITIES
from jobferry.conversion import fields, source
from jobferry.errors import Refusal
from jobferry.plan.builder import make_plan
from jobferry.plan.native import Option

_OBJECT_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
_ARRAY = re.compile(r"(?:.*\[)?([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?\]?(?:%([0-9]{1,9}))?\]?")


def convert(text: str, *, name: str, backend: str, kind: str | None) -> tuple[dict[str, Any], list[str]]:
    """Return a script's BatchJob, and notes for its user. A job name in the script outranks `name`."""
    if not _OBJECT_NAME.fullmatch(backend):
        raise Refusal(f"--backend {backend!r} is not an object's name, such as my-cluster")
    script = source.read(text, kind)
    options, arrays = [], []
    for option in script.options:
        if option.option_spec.makes_array:
            arrays.append(option)
            name = option.value.rpartition("[")[0] or name
        elif option.option_spec.forbidden:
            raise Refusal(f"{option} is refused: {option.option_spec.forbidden}")
        elif option.option_spec.names_job:
            name = option.value
        else:
            options.append(option)

    values, left = fields.split(options, script.kind)
    spec: dict[str, Any] = {"backend": backend}
    for path, value in values.items():
        group, _, field = path.rpartition(".")
        (spec.setdefault(group, {}) if group else spec)[field] = value
    if arrays:
        caps = [option for option in left if option.words[0] == "-tc" and option.value.isdecimal()]
        spec["array"] = _array(arrays[-1], caps[-1].value if caps else "0")
        left = [option for option in left if option not in caps]
    if left:
        spec["nativeArgs"] = [_argument(option, script.kind) for option in left]
    # The directive stays, since it gives the tasks their numbers.
    prefix = CAPABILITIES[script.kind].directive
    spec["script"] = script.text(*(f"{prefix} {_argument(one, script.kind)}" for one in arrays[-1:]))

    metadata = {"name": _object_name(name)}
    manifest = {"apiVersion": names.API_VERSION, "kind": "BatchJob", "metadata": metadata, "spec": spec}
    _check(manifest, script.kind)
    notes = [f"the scheduler ignores a directive after the first command: {line}" for line in script.ignored]
    if not spec.get("workingDir", "").startswith(("/", "~")):
        notes.append("if the script needs the folder that it was submitted from, put that in spec.workingDir")
    return manifest, notes


def _array(option: Option, cap: str) -> dict[str, int]:
    """Turn an array option into spec.array. `cap` is the parallelism that another option gave, or 0."""
    if not (numbers := _ARRAY.fullmatch(option.value)):
        raise Refusal(f"{option} is not one range; remove it, and list the tasks in spec.array.items")
    first, last, step, own_cap = numbers.groups()
    count = len(range(int(first), int(last or first) + 1, int(step or 1)))
    if not 1 <= count <= MAX_TASKS:
        raise Refusal(f"{option} has {count} tasks, and an array has from 1 to {MAX_TASKS}")
    parallelism = min(int(own_cap or cap), count)
    return {"count": count, "parallelism": parallelism} if parallelism else {"count": count}


def _argument(option: Option, kind: str) -> str:
    """Write an option as one item of nativeArgs, which the driver reads back as the same option."""
    word = option.words[0]
    if kind != "slurm":
        return str(option)
    # The value of -k cannot stand apart.
    return word if word[1] in "-k" or not option.value else shlex.join([word[:2], option.value])


def _object_name(name: str) -> str:
    """Turn a scheduler's job name into a valid Kubernetes name."""
    letters = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
    return "-".join(re.findall("[a-z0-9]+", letters))[:253].rstrip("-") or "job"


def _check(manifest: dict[str, Any], kind: str) -> None:
    """Raise `Refusal` if the API server or the operator would refuse the manifest."""
    try:
        job = BatchJob.model_validate(manifest)
    except ValidationError as error:
        first = error.errors()[0]
        nul = first["type"] == "string_pattern_mismatch"
        why = "it holds a NUL or a stray line end" if nul else first["msg"]
        raise Refusal(f"{'.'.join(map(str, first['loc']))} would be refused: {why}") from error
    make_plan(job, BackendSpec.model_validate({"type": kind}), CAPABILITIES[kind])
