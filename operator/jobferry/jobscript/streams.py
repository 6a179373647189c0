"""The files that a job's streams go to, as words for a shell."""

import re
from shlex import quote

from jobferry.plan.capabilities import Capabilities
from jobferry.plan.model import Plan

_STREAMS = ("stdin", "stdout", "stderr")
_TELLS_TASKS_APART = "TASK_ID|INDEX|ARRAYID"
_OWN_ID = re.compile(r'''"(\$\(printf %\w+ )?\$(SLURM_JOB_ID|PBS_JOBID)\)?"''')


def shell_words(plan: Plan, capabilities: Capabilities) -> dict[str, str]:
    """Return the file of each redirected stream, as a shell word.

    Only a path from a scheduler's option has placeholders. One from the spec is plain text.
    """
    native = plan.taken_over
    words = {name: _expanded(native[name], capabilities, plan) for name in _STREAMS if native.get(name)}
    if "stdout" in words and (capabilities.joins_streams and "stderr" not in words):
        words["stderr"] = words["stdout"]
    if (first := _joined(plan)) and first in words:
        words |= dict.fromkeys(("stdout", "stderr"), words[first])
    return words | {name: _word(path) for name in _STREAMS if (path := getattr(plan.job.spec, name))}


def file_names(plan: Plan, capabilities: Capabilities) -> dict[str, str]:
    """Return by stream what the scheduler would call its file, where an option names a folder for it."""
    names = capabilities.file_names
    first = _joined(plan) or (
        "stdout" if capabilities.joins_streams and "stderr" not in plan.taken_over else None
    )
    return {stream: names[first or stream] for stream in names if not getattr(plan.job.spec, stream)}


def _joined(plan: Plan) -> str | None:
    """Return the stream whose file takes both. Grid Engine says y or n, and PBS names it."""
    return {"y": "stdout", "o": "stdout", "e": "stderr"}.get(plan.taken_over.get("join", "")[:1].lower())


def replaced(plan: Plan, capabilities: Capabilities) -> set[str]:
    """Return the streams whose files each attempt begins anew. One that an array's tasks share is kept."""

    def is_shared(word: str) -> bool:
        own_folder = plan.folder_per_task and not word.lstrip("'").startswith(("/", "../", '"$HOME"'))
        return bool(plan.job.spec.array) and not (own_folder or re.search(_TELLS_TASKS_APART, word))

    words = {} if plan.appends else shell_words(plan, capabilities)
    return {name for name, word in words.items() if name != "stdin" and not is_shared(word)}


def _word(path: str) -> str:
    return '"$HOME"/' + quote(path[2:]) if path.startswith("~/") else quote(path)


def _expanded(path: str, capabilities: Capabilities, plan: Plan) -> str:
    known = sorted(capabilities.placeholders, key=len, reverse=True)
    first, *rest = re.split(f"({'|'.join(map(re.escape, known))})", path) if known else [path]
    parts = (
        f'"{capabilities.placeholders[part]}"' if n % 2 == 0 else quote(part) for n, part in enumerate(rest)
    )
    word = _word(first) + "".join(parts)
    # Packed tasks share the job's id, which in a plain array gives each a file of its own.
    if plan.packing and not re.search(_TELLS_TASKS_APART, word):
        return _OWN_ID.sub(r'\g<0>-"$JOBFERRY_INDEX"', word, count=1)
    return word
