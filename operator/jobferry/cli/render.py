"""`jobferry render`."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import yaml

from jobferry.api import names
from jobferry.cli.access import Access
from jobferry.cli.console import CliError, Format, say, show
from jobferry.cli.session import Session
from jobferry.kube.client import JOBS, ApiError, Object

# The real one is chosen when the job is created.
_UID = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"


async def render(session: Session, subject: str, output: Format | None) -> None:
    """Print what the operator would submit for a stored job, or for each job in a manifest."""
    if (
        subject == "-"
        or "/" in subject
        or subject.endswith((".yaml", ".yml", ".json"))
        or Path(subject).is_file()
    ):
        results = [await _from_manifest(session, document) for document in _jobs_in(subject)]
    else:
        await session.body(subject)
        async with Access(session, job=subject) as access:
            results = [await access.get("render", {})]
    if output:
        show(results[0] if len(results) == 1 else {"items": results}, output)
    else:
        for result in results:
            _print(result)


def _jobs_in(file: str) -> list[Object]:
    """Read the BatchJobs in a YAML file, or in standard input for `-`."""
    try:
        documents = list(
            yaml.safe_load_all(sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes())
        )
        # YAML has dates, which JSON lacks.
        documents = json.loads(json.dumps(documents, default=str))
    except (yaml.YAMLError, ValueError, TypeError) as error:
        raise CliError(f"{file} is not a manifest in YAML: {error}") from error
    jobs = [one for one in documents if isinstance(one, dict) and one.get("kind") == names.JOB]
    if not jobs:
        raise CliError(f"{file} holds no BatchJob")
    if not all(isinstance(job.get("metadata"), dict) for job in jobs):
        raise CliError(f"A BatchJob in {file} lacks metadata, such as metadata: {{name: hello}}")
    return jobs


async def _from_manifest(session: Session, document: Object) -> Object:
    """Have the API server validate a job in a dry run, and the operator render it."""
    if (namespace := document["metadata"].get("namespace")) and namespace != session.namespace:
        if session.namespace_given:
            raise CliError(f"The manifest is for namespace {namespace}, and not for {session.namespace}")
        session = replace(session, namespace=str(namespace))
    document["metadata"].pop("resourceVersion", None)
    try:
        document = await session.create(JOBS, document, dry_run=True)
    except ApiError as error:
        # A name that is taken shows only after the manifest has passed validation.
        if error.status != 409:
            raise
    metadata = {name: document["metadata"].get(name) or {} for name in ("name", "labels", "annotations")}
    manifest = json.dumps({"metadata": metadata | {"uid": _UID}, "spec": document["spec"]})
    async with Access(session, manifest=manifest) as access:
        return await access.get("render", {})


def _print(result: Object) -> None:
    """Print a rendered job for people: a pod, a service's request, or files and a command."""
    for notice in result["notices"]:
        say(notice)
    if "pod" in result:
        print("---")
        show(result["pod"], Format.YAML)
        return
    if "parts" in result:
        for name, text in result["parts"].items():
            print(f"==> {name} <==", text.removesuffix("\n"), "", sep="\n")
        return
    for name, text in result["files"].items():
        print(f"==> {result['folder']}/{name} <==", text.removesuffix("\n"), "", sep="\n")
    print(f"==> run in {result['folder']} <==", result["command"], sep="\n")
