"""The files that make up an attempt: the job script, and the user's text beside it."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from shlex import join, quote

from jobferry.remote.layout import AttemptFolder

JOB_SCRIPT = "job.sh"
USER_SCRIPT = "script"
STAGING = "staging"
MASKS = "masks"


def source(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


WARN = source("warning.sh")
JOB_BODY = source("node.sh") + source(JOB_SCRIPT)

# A shell or our launcher refuses, resets or acts on these, so `env` sets them.
SHELL_VARIABLE = re.compile(
    "_|jf_.*|BASH.*|COMP_.*|DIRSTACK|EPOCH.*|E?UID|FUNCNAME|GROUPS|HISTCMD|IFS|LINENO|MAILCHECK|OLDPWD"
    "|OPT(ARG|ERR|IND)|PIPESTATUS|PPID|PS[0-4]|S?RANDOM|SECONDS|SHELLOPTS|SHLVL"
)

_SAVE_LOGIN_ENV = r"""'BEGIN {
    for (name in ENVIRON) {
        if (name !~ /^[A-Za-z_][A-Za-z0-9_]*$/ || name ~ /^(SSH_|jf_|AWK.*PATH$)/) continue
        if (name ~ /^(_|(OLD)?PWD|SHLVL|HOSTNAME|(SHELL|BASH)OPTS|E?UID|PPID)$/) continue
        count = split(ENVIRON[name], parts, "\047")
        printf "%sexport %s=\047", (name ~ winners ? "" : "[ \"${" name "+x}\" ] || "), name
        for (i = 1; i <= count; i++) printf "%s%s", (i > 1 ? "\047\\\047\047" : ""), parts[i]
        print "\047"
    }
}' >login-env.$$ && mv -f login-env.$$ login-env &&
"""


def save_login_env(*, winners: str) -> str:
    """Shell lines that put the variables in a file, which keeps them out of the scheduler's records too.

    The job's own values win, except for the names that match the pattern `winners`.
    """
    return f"awk -v {quote(f'winners=^({winners})$')} {_SAVE_LOGIN_ENV}"


@dataclass(frozen=True)
class Alarm:
    """A warning of the time limit."""

    after: int
    signal: str
    target: str
    remote: str = ""
    """A shell line that signals the tasks which the scheduler has started."""

    def values(self) -> dict[str, str]:
        return {f"warn_{name}": str(value) for name, value in vars(self).items()}


def header(values: Mapping[str, str], alarm: Alarm | None) -> str:
    values = {**values, **(alarm.values() if alarm else {"warn_after": ""})}
    return "".join(f"jf_{name}={quote(value)}\n" for name, value in values.items()) + (WARN if alarm else "")


def job_script(
    folder: AttemptFolder,
    *,
    hints: str,
    job_id: str,
    plain_id: str = "",
    position: str = "",
    hidden_exit_codes: Iterable[int] = (),
    stop_signals: Iterable[str] = (),
    rerunnable: bool = False,
    ends_strays: bool = False,
    prefers_bash: bool = False,
    alarm: Alarm | None = None,
    outputs: str = "",
) -> str:
    """The ids and a task's `position` are shell expressions. `plain_id` is the one that names its cgroup.

    `outputs` says where they are staged, if there are any.
    """
    values = {
        "files": folder.path,
        "tombstone": folder.job.tombstone,
        "hints": hints,
        "key": folder.token,
        "hidden_codes": " ".join(map(str, hidden_exit_codes)),
        "stop_signals": " ".join(["HUP INT QUIT TERM XCPU", *stop_signals]),
        "prefers_bash": "1" if prefers_bash else "",
        "outputs": outputs,
        "ends_strays": "1" if ends_strays else "",
        "rerunnable": "1" if rerunnable else "",
    }
    computed = f'jf_id="{job_id}" jf_plain_id="{plain_id or job_id}" jf_position="{position}"'
    return f"#!/bin/sh\n{header(values, alarm)}{computed}\n{JOB_BODY}"


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The folder and the variables of a job. Its methods give files that the job script sources."""

    work_dir: str
    env: Mapping[str, str]
    computed_env: Mapping[str, str]
    """The values are shell expressions of ours."""
    tasks: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    """The further variables of each task that these files serve, by position."""
    folder_per_task: bool = False
    streams: Mapping[str, str] = field(default_factory=dict)
    """Shell words by stdin, stdout and stderr."""
    replaced: Collection[str] = ()
    """The streams whose files begin empty."""
    has_inputs: bool = False
    container: Sequence[str] = ()
    """A program and its first arguments, as shell words, that the command follows."""

    def command(self, argv: Sequence[str], prologue: str = "") -> str:
        lines = [*(['jf_stage_in "$1"'] if self.has_inputs else []), *self._opening()]
        if prologue:
            lines += [f"jf_prologue {quote(prologue)}", 'jf_enter "$jf_work"']
        lines += [f"jf_need {self.container[0] if self.container else quote(argv[0])}", *self._redirections()]
        if self.container:
            return "\n".join([*lines, " ".join(["exec", *self.container, join(argv)]), ""])
        special = [*_special(self.env), *(['"$@"'] if any(map(_special, self.tasks.values())) else [])]
        words = ["exec", *(["/usr/bin/env", *special] if special else [])]
        # exec would take such a name for an option, and env for a variable. nice passes it on as it is.
        if argv[0].startswith("-") or (special and "=" in argv[0]):
            words.append('"$(PATH=/usr/bin:/bin; command -v nice)" -n 0 --')
        return "\n".join([*lines, " ".join([*words, join(argv)]), ""])

    def epilogue(self, text: str) -> str:
        return "\n".join([*self._opening(), f"eval {quote(text)}", ""])

    def finding_work_dir(self) -> list[str]:
        lines = [f"jf_work={shell_path(self.work_dir)}"]
        if self.folder_per_task:
            lines += self.by_position(lambda own: f"jf_work=$jf_work/{own['JOBFERRY_INDEX']}")
            lines.append('mkdir -p "$jf_work"')
        return lines

    def _opening(self) -> list[str]:
        exports = _container_exports if self.container else _exports
        return [
            *self.finding_work_dir(),
            'jf_enter "$jf_work"',
            *(f'export {name}="{expression}"' for name, expression in self.computed_env.items()),
            *exports(self.env),
            *self.by_position(lambda own: "; ".join([*exports(own), " ".join(["set --", *_special(own)])])),
        ]

    def by_position(self, line: Callable[[Mapping[str, str]], str]) -> list[str]:
        cases = [f"{position}) {line(own)} ;;" for position, own in self.tasks.items()]
        stray = '*) jf_fail 255 "its submission does not list it" ;;'
        return ["case $jf_position in", *cases, stray, "esac"] if cases else []

    def _redirections(self) -> list[str]:
        lines = []
        if word := self.streams.get("stdin"):
            lines.append(f"jf_readable {word}; exec <{word}")
        for name, number in (("stdout", 1), ("stderr", 2)):
            if word := self.streams.get(name):
                mode = "replace" if name in self.replaced else "append"
                lines.append(f'jf_writable {word} {name[3:]} {mode}; exec {number}>>"$jf_file"')
        return lines


def _exports(env: Mapping[str, str]) -> list[str]:
    return [
        f"export {name}={quote(value)}" for name, value in env.items() if not SHELL_VARIABLE.fullmatch(name)
    ]


def _container_exports(env: Mapping[str, str]) -> list[str]:
    """With the prefix, a variable outranks the image's own. Some would disturb Apptainer without it."""
    harmless = {name: value for name, value in env.items() if not re.fullmatch("PATH|HOME|LD_.*", name)}
    return _exports(harmless | {f"APPTAINERENV_{name}": value for name, value in env.items()})


def _special(env: Mapping[str, str]) -> list[str]:
    return [quote(f"{name}={value}") for name, value in env.items() if SHELL_VARIABLE.fullmatch(name)]


def shell_path(path: str) -> str:
    """A path as a shell word. `~` stands for the home folder, and a relative path starts there too."""
    if path.startswith("/"):
        return quote(path)
    return '"$HOME"/' + quote("." if path == "~" else path.removeprefix("~/"))
