"""`jobferry render`."""

import json
import sys
from pathlib import Path

import yaml

from jobferry.api import names
from jobferry.cli.console import Format, show
from jobferry.client.errors import JobferryError
from jobferry.client.interface import Client
from jobferry.client.reporting import say
from jobferry.kube.client import Object


def render(client: Client, subject: str, output: Format | None) -> None:
    """Print what the operator would submit for a stored job, or for each job in a manifest."""
    is_file = (
        subject == "-"
        or "/" in subject
        or subject.endswith((".yaml", ".yml", ".json"))
        or Path(subject).is_file()
    )
    results = [*map(client.render, _jobs_in(subject))] if is_file else [client.render(subject)]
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
        raise JobferryError(f"{file} is not a manifest in YAML: {error}") from error
    jobs = [one for one in documents if isinstance(one, dict) and one.get("kind") == names.JOB]
    if not jobs:
        raise JobferryError(f"{file} holds no BatchJob")
    if not all(isinstance(job.get("metadata"), dict) for job in jobs):
        raise JobferryError(f"A BatchJob in {file} lacks metadata, such as metadata: {{name: hello}}")
    return jobs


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
