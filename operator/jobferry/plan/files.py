"""Checks a job's inputs and outputs, and finds the `$(NAME)` variables in them."""

import re

from jobferry.api.files import Output
from jobferry.api.job import BatchJob
from jobferry.errors import Refusal
from jobferry.plan.model import Plan

VARIABLE = re.compile(r"\$\(([A-Za-z_][A-Za-z0-9_]*)\)")
# Swift keeps 256 bytes of a value.
_TAGGED_NAME = 200


def variables(plan: Plan) -> list[str]:
    """List the variables that the paths and URLs of inputs and outputs use."""
    inputs = plan.resolved.sources
    texts = [
        *(one.input.path for one in inputs),
        *(one.input.url for one in inputs if not one.literal),
        *(text for output in plan.job.spec.outputs for text in (output.path, output.url)),
    ]
    return sorted({name for text in texts for name in VARIABLE.findall(text or "")})


def check(plan: Plan) -> None:
    """Refuse an input or an output that cannot work, such as one with an unknown variable."""
    spec = plan.job.spec
    known = {"JOBFERRY_NAME", *(["JOBFERRY_INDEX"] if spec.array else [])}
    known |= {"JOBFERRY_KEY"} if plan.job.key_column else set()
    for name in set(variables(plan)) - known:
        if not plan.resolved.rows or not all(name in row for row in plan.resolved.rows):
            raise Refusal(
                f"$({name}) in spec.inputs or spec.outputs is no variable of every row of spec.array"
            )
    if any(one.shared and not one.path.strip("./") for one in spec.inputs):
        raise Refusal("A shared upload is a link, so its path must name one, such as code")
    # An array that is under way is left to finish. Its tasks find out for themselves.
    if plan.may_share_urls and (not plan.job.status.array or plan.job.status.finished):
        for output in sharing_outputs(plan):
            url = output.url or ""
            # Without a shared folder, only a store that keeps metadata can say whose a file is.
            unchecked = url.startswith("http") and not plan.shares_folder and _is_shared(_name(output), plan)
            if unchecked or not url.endswith("/"):
                raise Refusal(
                    f"Several tasks {'could' if url.endswith('/') else 'would'} deliver an output to one URL,"
                    " and replace each other's file;"
                    " put $(JOBFERRY_INDEX) in its url, or a column that differs in every row"
                )
    for one in plan.resolved.sources:
        if one.input.sha256 and re.fullmatch("(s3|swift):.*/", one.input.url or ""):
            raise Refusal(f"The input {one.input.path} is a folder, and so can have no sha256")


def run_tag(job: BatchJob) -> str:
    """Return what the job's present run tags its uploads with: NAME:ID-RUN."""
    return f"{job.metadata.name[:_TAGGED_NAME]}:{job.folder_id}-{job.status.run or 1}"


def sharing_outputs(plan: Plan) -> list[Output]:
    """List the outputs whose URL is the same for two tasks."""
    return [output for output in plan.job.spec.outputs if output.url and _is_shared(output.url, plan)]


def _name(output: Output) -> str:
    """Return the part of an output's path that is sure to be in the URLs of its files."""
    return output.path.rstrip("/").rpartition("/")[2]


def _is_shared(text: str, plan: Plan) -> bool:
    """True if a path or a URL is the same for two tasks of an array."""
    array, rows = plan.job.spec.array, plan.resolved.rows
    if not array or (array.count or len(rows)) < 2 or re.search(r"\$\(JOBFERRY_(INDEX|KEY)\)", text):
        return False
    expanded = {VARIABLE.sub(lambda name: row.get(name[1], ""), text) for row in rows}  # noqa: B023
    return not rows or len(expanded) < len(rows)
