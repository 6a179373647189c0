"""Looks up what a job's inputs and outputs refer to."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from jobferry.api.files import Input
from jobferry.api.job import BatchJob
from jobferry.errors import Refusal
from jobferry.plan.files import VARIABLE, run_tag
from jobferry.plan.resolved import ResolvedInput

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
    """Resolve an input that comes from another job, to that job's working folder or to its uploads.

    The folder is used if it is on the same site, has not expired, and has the files of all tasks.
    """
    status, name = upstream.status, upstream.metadata.name
    place = status.array.placement if status.array else status.attempt.placement if status.attempt else None
    scattered = status.array and status.array.scattered
    if (
        place
        and place.folder
        and place.site == site
        and status.work_dir
        and not (status.expired or scattered)
    ):
        owners = [upstream.folder_id, *(status.reads or ())]
        return [ResolvedInput(input=wanted, folder=status.work_dir, owners=owners)]
    uploads = [
        ResolvedInput(input=one, literal=True, run_tag=run_tag(upstream))
        for one in _uploads(wanted.path.rstrip("/"), upstream)
    ]
    if status.finished and not uploads:
        lack = "ran its tasks in several places" if scattered else "has no folder on this backend's site"
        raise Refusal(f"Job {name} {lack}, and has no outputs with a url to fetch")
    return uploads


def _uploads(folder: str, upstream: BatchJob) -> Iterator[Input]:
    """Yield an input for each URL that the upstream job uploads to, which fetches it into `folder`."""
    seen = set()
    for output in upstream.spec.outputs:
        if not output.url:
            continue
        url = output.url.replace("$(JOBFERRY_NAME)", upstream.metadata.name)
        fixed = VARIABLE.split(url)[0]
        if url.startswith("http") and url.endswith("/") and not re.search(r"[*?\[]|/$|\$\(", output.path):
            url = fixed = url + quote(PurePosixPath(output.path).name)
        url = url if fixed == url else fixed[: fixed.rfind("/") + 1]
        if url.endswith("/") and (url.startswith("http") or url.endswith("://")):
            raise Refusal(
                f"The outputs {output.path} of job {upstream.metadata.name} cannot be listed; use s3 or swift"
            )
        name = (
            ""
            if url.endswith("/")
            else PurePosixPath(unquote(urlsplit(url).path) if url.startswith("http") else url).name
        )
        if url not in seen:
            seen.add(url)
            yield Input.model_construct(path=f"{folder}/{name}", url=url, secret_name=output.secret_name)
