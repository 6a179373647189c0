"""Checks a job's inputs and outputs, and finds the `$(NAME)` variables in them."""

import re

from jobferry.errors import Refusal
from jobferry.plan.model import Plan

VARIABLE = re.compile(r"\$\(([A-Za-z_][A-Za-z0-9_]*)\)")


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
    for name in set(variables(plan)) - known:
        if not plan.resolved.rows or not all(name in row for row in plan.resolved.rows):
            raise Refusal(
                f"$({name}) in spec.inputs or spec.outputs is no variable of every row of spec.array"
            )
    if spec.array and any(output.result for output in spec.outputs):
        raise Refusal("The tasks of an array cannot share status.results; give the output a url")
    # An array that is under way is left to finish. Its tasks find out for themselves.
    if not plan.job.status.array or plan.job.status.finished:
        for url in _shared_urls(plan):
            if not url.endswith("/"):
                raise Refusal(
                    "Several tasks would deliver an output to one URL, and replace each other's file;"
                    " put $(JOBFERRY_INDEX) in its url, or a column that differs in every row"
                )
    for one in plan.resolved.sources:
        if one.input.sha256 and re.fullmatch("(s3|swift):.*/", one.input.url or ""):
            raise Refusal(f"The input {one.input.path} is a folder, and so can have no sha256")


def may_share_urls(plan: Plan) -> bool:
    """True if only the names of their files keep the outputs of an array's tasks apart."""
    return bool(_shared_urls(plan))


def _shared_urls(plan: Plan) -> list[str]:
    """List the outputs' URLs that are the same for two tasks."""
    array, rows = plan.job.spec.array, plan.resolved.rows
    if not array or (array.count or len(rows)) < 2:
        return []

    def is_shared(url: str) -> bool:
        if "$(JOBFERRY_INDEX)" in url:
            return False
        expanded = {VARIABLE.sub(lambda name: row.get(name[1], ""), url) for row in rows}  # noqa: B023
        return not rows or len(expanded) < len(rows)

    return [output.url for output in plan.job.spec.outputs if output.url and is_shared(output.url)]
