"""Turns a job's inputs and outputs into the lines that staging.sh runs, on a site or in a pod."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from shlex import quote

from jobferry.api.files import Output
from jobferry.jobscript.job_files import REFRESH, shell_path, source
from jobferry.plan.files import VARIABLE, run_tag, variables
from jobferry.plan.model import Plan
from jobferry.plan.resolved import ResolvedInput
from jobferry.transport.shell_source import load

LIBRARY = REFRESH + "".join(map(source, ["stores.sh", "staging.sh", "outputs.sh"]))
SITE_START = load(__package__, "staging_start.sh")
"""What precedes the library on a site."""
_GLOB = re.compile(r"[*?\[]")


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
    return " ".join(words) or ":"


def functions(plan: Plan, layout: Layout, first: Sequence[str] = ()) -> str:
    """Define jf_inputs and jf_outputs. A failure ends the first, but not the second.

    jf_revisit_inputs is for a node whose inputs the login node has fetched.
    """
    secrets = {name: layout.keys(place) for place, name in enumerate(plan.resolved.credentials)}
    keys = {"": "''", **secrets}
    inputs = [
        _input(one, layout.content(place), keys, layout) for place, one in enumerate(plan.resolved.sources)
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


def _input(one: ResolvedInput, content: str, keys: Mapping[str, str], layout: Layout) -> str:
    """Build the line that links, fetches or copies one input."""
    spec = one.input
    if one.folder:
        return f"jf_link {_word(spec.path)} {shell_path(one.folder)}"
    mode = spec.mode or (layout.secret_mode if spec.secret_key_ref else "")
    start = f"{_word(spec.path)} {quote(mode)} {quote((spec.sha256 or '').lower())}"
    if spec.url:
        url = quote(spec.url) if one.literal else _url(spec.url)
        return f"jf_fetch {start} {url} {keys[spec.secret_name or '']} {quote(one.run_tag)}"
    key = spec.config_map_key_ref or spec.secret_key_ref
    assert key
    function = "jf_copy_secret" if spec.secret_key_ref else "jf_copy"
    return f"{function} {start} {quote(f'key {key.key} of {key.name}')} {content}"


def _output(output: Output, keys: str) -> Iterable[str]:
    """Yield the lines that deliver one output and read its result."""
    path = output.path.rstrip("/")
    shown, optional = _word(path), "1" if output.optional else "''"
    parts = " ".join(map(quote, _parts(path)))
    yield f"jf_revisit {shown}"
    if output.url:
        base = _word("".join(_GLOB.split(path)[0].rpartition("/")[:2]))
        yield f"jf_deliver {_url(output.url)} {keys} {optional} {shown} {base} {parts}"
    if output.result:
        yield f"jf_result {output.result} {optional} {shown} {parts}"


def _parts(path: str) -> Iterable[str]:
    """Split an output's path at its slashes, into what `jf_match` takes."""
    # A folder is delivered with all that is below it, so there `**` would only repeat files.
    path = re.sub(r"(?<![^/])(\*\*/)*\*\*?$", "*", re.sub(r"(?<![^/])(\*\*/)+", "**/", path))
    for part in path.split("/"):
        yield part if part == "**" else ("g" if _GLOB.search(part) else "n") + _pattern(part)


def _pattern(path: str) -> str:
    """Quote a path as a glob, so that only the glob's own characters stay unquoted."""
    return _word(
        path, lambda text: re.sub(r"[^*?\[\]!\w./-]+", lambda run: quote(run[0]), text, flags=re.ASCII)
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
