"""Turns a job's inputs and outputs into the lines that staging.sh runs, on a site or in a pod."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from shlex import quote

from jobferry.api.files import Input, Output
from jobferry.jobscript import globs
from jobferry.jobscript.job_files import REFRESH, shell_path, source
from jobferry.jobscript.layout import JobFolder
from jobferry.plan.files import VARIABLE, run_tag, variables
from jobferry.plan.model import Plan
from jobferry.plan.resolved import ResolvedInput
from jobferry.transport.shell_source import load

LIBRARY = REFRESH + "".join(map(source, ["stores.sh", "staging.sh", "outputs.sh"]))
SITE_START = load(__package__, "staging_start.sh")
"""What precedes the library on a site."""
UPLOADS = source("upload.sh")
"""What follows the library where an input is an upload."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where the lines find what the operator has supplied, as shell words."""

    content: Callable[[int], str]
    """The file of an input, by its place among the sources."""
    keys: Callable[[int], str]
    """What goes before a key's name, by the Secret's place among the credentials."""
    usual_mode: str
    secret_mode: str


def assignments(plan: Plan, env: Mapping[str, str]) -> str:
    """Build the line that sets the variables which paths, URLs and tags use. `env` has those of a task."""
    values = {**env, "JOBFERRY_NAME": plan.job.metadata.name}
    words = [f"jf_var_{name}={quote(values.get(name, ''))}" for name in variables(plan)]
    if any(output.url for output in plan.job.spec.outputs):
        words.append(f"jf_tag={quote(run_tag(plan.job))}.{int(env.get('JOBFERRY_INDEX', 0))}")
        words.append(f"jf_contested={'1' if not plan.shares_folder and plan.may_share_urls else ''}")
    for place, one in enumerate(plan.resolved.sources):
        if one.counterpart:
            own = one.counterpart(int(env["JOBFERRY_INDEX"]))
            words += [f"jf_{name}_{place}={quote(value)}" for name, value in vars(own).items()]
    return " ".join(words) or ":"


def functions(plan: Plan, layout: Layout, first: Sequence[str] = (), folder: JobFolder | None = None) -> str:
    """Define jf_inputs and jf_outputs. A failure ends the first, but not the second.

    jf_revisit_inputs is for a node whose inputs the login node has fetched.
    """
    secrets = {name: layout.keys(place) for place, name in enumerate(plan.resolved.credentials)}
    keys = {"": "''", **secrets}
    inputs = [
        _upload(one.input, plan, folder) if one.input.upload else _input(one, place, keys, layout)
        for place, one in enumerate(plan.resolved.sources)
    ]
    outputs = [
        f"{line} || jf_all=false"
        for output in plan.job.spec.outputs
        for line in _output(output, keys[output.secret_name or ""])
    ]
    paths = " ".join(_word(one.input.path) for one in plan.resolved.sources)
    return "\n".join(
        [
            f"jf_usual_mode={layout.usual_mode}",
            *("jf_inputs() {", " &&\n".join([*first, *inputs, ":"]), "}"),
            f"jf_revisit_inputs() {{ jf_revisit {paths}; }}",
            *("jf_outputs() {", "jf_all=true", *outputs, "$jf_all", "}"),
        ]
    )


def _upload(spec: Input, plan: Plan, folder: JobFolder | None) -> str:
    """Build the line that copies an upload, once for each run and folder."""
    assert folder
    assert spec.upload
    mark = hashlib.sha256(f"{run_tag(plan.job)} {spec.upload}".encode()).hexdigest()[:12]
    origin, path = (
        f"{quote(folder.uploads)} {spec.upload.partition(':')[2]} .jobferry-{mark}",
        _word(spec.path),
    )
    if not spec.shared:
        return f"jf_inside {path} && jf_upload ./{path} {origin}"
    copy = quote(folder.shared_copy(plan.job.status.run or 1, spec.upload))
    return f"jf_upload {copy} {origin} && jf_link {path} {copy}"


def _input(one: ResolvedInput, place: int, keys: Mapping[str, str], layout: Layout) -> str:
    """Build the line that links, fetches or copies one input."""
    spec, origin = one.input, f'"$jf_origin_{place}"'
    if one.folder and one.may_lack_folder:
        return f"jf_link_packed {_word(spec.path)} {shell_path(one.folder)} {origin}"
    if one.folder:
        return f"jf_link {_word(spec.path)} {shell_path(one.folder)}" + (origin if one.counterpart else "")
    if one.counterpart:
        rest = f'{keys[spec.secret_name or ""]} {quote(one.run_tag)} "$jf_tasks_{place}"'
        return f"jf_fetch {_word(spec.path)}/\"$jf_name_{place}\" '' '' {origin} {rest}"
    mode = spec.mode or (layout.secret_mode if spec.secret_key_ref else "")
    start = f"{_word(spec.path)} {quote(mode)} {quote((spec.sha256 or '').lower())}"
    if spec.url:
        url = quote(spec.url) if one.literal else _url(spec.url)
        return (
            f"jf_fetch {start} {url} {keys[spec.secret_name or '']} {quote(one.run_tag)} {quote(one.tasks)}"
        )
    key = spec.config_map_key_ref or spec.secret_key_ref
    assert key
    function = "jf_copy_secret" if spec.secret_key_ref else "jf_copy"
    return f"{function} {start} {quote(f'key {key.key} of {key.name}')} {layout.content(place)}"


def _output(output: Output, keys: str) -> Iterable[str]:
    """Yield the lines that deliver one output and read its result."""
    path = output.path.rstrip("/")
    shown, optional = _word(path), "1" if output.optional else "''"
    parts = " ".join(map(quote, _parts(path)))
    yield f"jf_revisit {shown}"
    if output.url:
        base = _word("".join(globs.SPECIAL.split(path)[0].rpartition("/")[:2]))
        yield f"jf_deliver {_url(output.url)} {keys} {optional} {shown} {base} {parts}"
    if output.result:
        yield f"jf_result {output.result} {optional} {shown} {parts}"


def _parts(path: str) -> Iterable[str]:
    """Split an output's path at its slashes, into what `jf_match` takes."""
    # A folder is delivered with all that is below it, so there `**` would only repeat files.
    path = re.sub(r"(?<![^/])(\*\*/)*\*\*?$", "*", re.sub(r"(?<![^/])(\*\*/)+", "**/", path))
    for part in path.split("/"):
        yield (
            part if part == "**" else ("g" if globs.SPECIAL.search(part) else "n") + _word(part, globs.quoted)
        )


def _word(text: str, literal: Callable[[str], str] = quote, variable: str = '"$jf_var_{}"') -> str:
    parts = VARIABLE.split(text)
    words = (
        variable.format(part) if place % 2 else part and literal(part) for place, part in enumerate(parts)
    )
    return "".join(words) or "''"


def _url(url: str) -> str:
    """Quote a URL, with its variables encoded if it is HTTP. An object's name is encoded whole, later."""
    return _word(url, variable='"$(jf_encode "$jf_var_{}" 2f)"') if url.startswith("http") else _word(url)
