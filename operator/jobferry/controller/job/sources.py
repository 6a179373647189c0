"""Looks up what a job's inputs and outputs refer to."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from jobferry.api import indexes
from jobferry.api.files import Input, Output
from jobferry.api.job import BatchJob
from jobferry.controller.job.pairing import Pairing
from jobferry.errors import Refusal
from jobferry.jobscript.layout import JobFolder, task_folder
from jobferry.plan.files import VARIABLE, run_tag
from jobferry.plan.resolved import Counterpart, ResolvedInput

STORE_KEYS = {
    *("username", "password", "token", "PART_SIZE_MIB"),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL"),
    *("AWS_REGION", "AWS_DEFAULT_REGION"),
    *("ST_AUTH", "ST_USER", "ST_KEY", "OS_STORAGE_URL", "OS_AUTH_TOKEN", "OS_AUTH_URL"),
    *("OS_APPLICATION_CREDENTIAL_ID", "OS_APPLICATION_CREDENTIAL_SECRET"),
}
SECRET_STORE_KEYS = {
    key for key in STORE_KEYS if re.search("password|token|secret|ST_KEY", key, re.IGNORECASE)
}


def from_job(wanted: Input, upstream: BatchJob, site: str) -> list[ResolvedInput]:
    """Resolve an input that comes from another job, to its working folder or to what it delivered."""
    if linked := _link(wanted, upstream, site):
        return [linked]
    array, folder = upstream.status.array, wanted.path.rstrip("/")
    gone = " ".join(map(str, indexes.members(array.dropped))) if array else ""
    targets = {_target(output, upstream): output for output in upstream.spec.outputs if output.url}
    found = [
        ResolvedInput(
            input=Input.model_construct(path=f"{folder}/{name}", url=url, secret_name=output.secret_name),
            literal=True,
            run_tag=run_tag(upstream),
            tasks=gone,
        )
        for (url, name), output in targets.items()
    ]
    if upstream.status.finished and not found:
        raise _out_of_reach(upstream)
    return found


def from_counterparts(wanted: Input, pairing: Pairing, site: str) -> list[ResolvedInput]:
    """Resolve an input for which each task gets its counterpart's files. Empty while there are none."""
    upstream, state = pairing.job, pairing.state

    def values(index: int) -> dict[str, str]:
        other = pairing.counterparts[index] or 0
        row = pairing.rows[other] if pairing.rows else {}
        return {**row, "JOBFERRY_INDEX": str(other), "JOBFERRY_KEY": row.get(state.key or "", "")}

    if linked := _link(wanted, upstream, site):
        own = JobFolder(state.placement.folder or "").work_dir(upstream.status.run or 1)
        if state.from_script or linked.folder != own:
            return [linked]
        linked = replace(linked, may_lack_folder=bool(state.packed))
        return [replace(linked, counterpart=lambda index: Counterpart(f"/{task_folder(values(index))}"))]

    def delivered(output: Output, index: int) -> Counterpart:
        known = values(index)
        return Counterpart(*_target(output, upstream, known), tasks=f"={known['JOBFERRY_INDEX']}")

    outputs = {output.url: output for output in upstream.spec.outputs if output.url}
    # A retry of the other job has no folder until its next batch is recorded.
    is_placed = state.placement.site != site or state.placement.folder or upstream.status.finished
    if not (is_placed or state.batches):
        return []
    if not outputs and state.succeeded and not upstream.status.expired:
        raise _out_of_reach(upstream)
    for output in outputs.values():
        delivered(output, 0)
    return [
        ResolvedInput(
            input=Input.model_construct(
                path=wanted.path.rstrip("/"), url=url, secret_name=output.secret_name
            ),
            literal=True,
            run_tag=run_tag(upstream),
            counterpart=partial(delivered, output),
        )
        for url, output in outputs.items()
    ]


def _link(wanted: Input, upstream: BatchJob, site: str) -> ResolvedInput | None:
    """Link to the other job's folder, if that is on this site, has not expired, and is its only one."""
    status = upstream.status
    place, scattered = status.latest_placement, status.array and status.array.scattered
    if not (place and place.folder and place.site == site and status.work_dir) or status.expired or scattered:
        return None
    return ResolvedInput(
        input=wanted, folder=status.work_dir, owners=[upstream.folder_id, *(status.reads or ())]
    )


def _out_of_reach(upstream: BatchJob) -> Refusal:
    scattered = upstream.status.array and upstream.status.array.scattered
    lack = "ran its tasks in several places" if scattered else "has no folder on this backend's site"
    return Refusal(f"Job {upstream.metadata.name} {lack}, and has no outputs with a url to fetch")


def _target(output: Output, upstream: BatchJob, values: Mapping[str, str] | None = None) -> tuple[str, str]:
    """Return the URL to fetch an output from, and the file's name unless that is a folder.

    With one task's `values` it is that task's own URL, and otherwise one that covers all tasks.
    """
    known, url = {**(values or {}), "JOBFERRY_NAME": upstream.metadata.name}, output.url or ""
    is_http = url.startswith("http")

    def filled(text: str, encode: Callable[[str], str] = str) -> str:
        return VARIABLE.sub(lambda name: encode(known[name[1]]) if name[1] in known else name[0], text)

    fixed = next((url[: name.start()] for name in VARIABLE.finditer(url) if name[1] not in known), url)
    url = filled(url if fixed == url else fixed[: fixed.rfind("/") + 1], quote if is_http else str)
    is_one_file = not re.search(r"[*?\[]|/$", output.path) and {*VARIABLE.findall(output.path)} <= {*known}
    if is_http and url.endswith("/") and is_one_file and fixed == output.url:
        url += quote(PurePosixPath(filled(output.path)).name)
    if url.endswith("/") and (is_http or url.endswith("://")):
        raise Refusal(
            f"The outputs {output.path} of job {upstream.metadata.name} cannot be listed; use s3 or swift"
        )
    return url, "" if url.endswith("/") else PurePosixPath(
        unquote(urlsplit(url).path) if is_http else url
    ).name
