"""Builds the manifest, and checks it as the operator would."""

import re
from pathlib import PurePath
from typing import Any, TypeVar

from pydantic import ValidationError

from jobferry.api import names
from jobferry.api.backend import BackendSpec
from jobferry.api.job import BatchJob
from jobferry.api.schedule import CronBatchJob
from jobferry.backends.registry import CAPABILITIES
from jobferry.conversion import scripts, source, workloads
from jobferry.errors import Refusal
from jobferry.plan import native
from jobferry.plan.builder import make_plan
from jobferry.plan.script import unix_lines

Kind = TypeVar("Kind", BatchJob, CronBatchJob)
_OBJECT_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")


def convert(
    text: str, *, name: str, backend: str | None, kind: str | None
) -> tuple[dict[str, Any], list[str]]:
    """Return the manifest for a script or a workload, and notes for its user. `name` is the file's."""
    if backend is not None and not _OBJECT_NAME.fullmatch(backend):
        raise Refusal(f"--backend {backend!r} is not an object's name, such as my-cluster")
    schedule = None
    if workloads.is_manifest(plain := unix_lines(text)):
        metadata, spec, schedule, notes = workloads.convert(plain, as_pod=kind == "pod")
        # Without a type, the backend's own rules cannot be applied.
        kind = kind or "simulated"
    elif kind == "pod":
        raise Refusal("--type pod is for a Job or a Pod, and this is neither")
    else:
        script = source.read(text, kind)
        (spec, notes), kind = scripts.spec_of(script, name), script.kind
        metadata = {"name": scripts.object_name(native.job_name(script.options) or PurePath(name).stem)}
    spec = {"backend": backend, **spec} if backend else spec
    manifest = {"apiVersion": names.API_VERSION, "kind": "BatchJob", "metadata": metadata, "spec": spec}
    _check(manifest, kind)
    if schedule:
        schedule["jobTemplate"]["spec"] = spec
        manifest |= {"kind": names.SCHEDULE, "spec": schedule}
        _parsed(CronBatchJob, manifest)
    return manifest, notes


def _parsed(model: type[Kind], manifest: dict[str, Any]) -> Kind:
    try:
        return model.model_validate(manifest | {"metadata": {"name": "job"} | manifest["metadata"]})
    except ValidationError as error:
        first = error.errors()[0]
        nul = first["type"] == "string_pattern_mismatch" and first["loc"][-1] != "name"
        why = "it holds a NUL or a stray line end" if nul else first["msg"]
        raise Refusal(f"{'.'.join(map(str, first['loc']))} would be refused: {why}") from error


def _check(manifest: dict[str, Any], kind: str) -> None:
    """Raise `Refusal` if the API server or the operator would refuse the manifest."""
    job = _parsed(BatchJob, manifest)
    # Whether privileged mode is allowed is the backend's choice.
    job = job.but(spec=job.spec.but(privileged=False))
    make_plan(job, BackendSpec.model_validate({"type": kind}), CAPABILITIES[kind])
