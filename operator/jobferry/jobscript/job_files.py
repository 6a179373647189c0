"""The files that make up an attempt: the job script, and the user's text beside it."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from shlex import join, quote

from jobferry.jobscript.layout import AttemptFolder, task_folder
from jobferry.plan.model import APPTAINER_VARIABLE, SHELL_VARIABLE, Alarm
from jobferry.transport.shell_source import fill, load

JOB_SCRIPT = "job.sh"
USER_SCRIPT = "script"
STAGING = "staging"
MASKS = "masks"


def source(name: str) -> str:
    """Read a shell file of this package with its comments, for a script that a user may look into."""
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


WARN = source("warning.sh")
REFRESH = source("refresh.sh")
ENTERING = source("entering.sh")
JOB_BODY = REFRESH + source("node.sh") + f"jf_entering={quote(ENTERING)}\n" + source(JOB_SCRIPT)
_SAVE_ENV = load(__package__, "save_env.sh")
_SAVE_FUNCTIONS = load(__package__, "save_functions.sh")


def save_login_env(*, winners: str) -> str:
    """Build lines that put the variables in a file, which keeps them out of the scheduler's records too.

    The job's own values win, except for the names that match the pattern `winners`.
    The lines end with &&, so a command must follow.
    """
    return fill(_SAVE_ENV, winners=quote(f"winners=^({winners})$")) + " &&\n"


def collect_functions(*, exported_only: bool) -> str:
    """Build lines that define `jf_save_functions`, which puts the login shell's functions in a file.

    A scheduler may hand them to the job script, but dash would drop them there.
    """
    return fill(_SAVE_FUNCTIONS, flags="-fx*" if exported_only else "-f*")


def header(values: Mapping[str, str], alarm: Alarm | None) -> str:
    """Build the lines that set a script's jf_ variables, and the code for a warning if there is one."""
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
    lacks_submit_folder: bool = False,
    alarm: Alarm | None = None,
    outputs: str = "",
) -> str:
    """Build job.sh: a header with this submission's values, and the body that all share.

    The ids and a task's `position` are shell expressions. `plain_id` is the one that names its cgroup.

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
        "new_folder": "1" if lacks_submit_folder else "",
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
    subfolder: str = ""
    """Where the command starts, relative to the working folder."""
    scheduler_lines: Sequence[str] = ()
    """Shell lines that adjust the rest of the scheduler's variables."""
    streams: Mapping[str, str] = field(default_factory=dict)
    """Shell words by stdin, stdout and stderr."""
    file_names: Mapping[str, str] = field(default_factory=dict)
    """By stream, a shell expression for the name of its file if its word names a folder."""
    replaced: Collection[str] = ()
    """The streams whose files begin empty."""
    has_inputs: bool = False
    container: Sequence[str] = ()
    """A program and its first arguments, as shell words, that the command follows."""
    container_lines: Sequence[str] = ()
    """Shell lines that prepare what that program needs."""
    only_inside: Collection[str] = ()
    """The variables that the container gets, and that program does not."""

    def command(self, argv: Sequence[str], prologue: str = "") -> str:
        """Build the file that enters the working folder, runs the prologue and executes the command."""
        return self.preamble(prologue) + self.launch(argv)

    def preamble(self, prologue: str) -> str:
        lines = [*(['jf_stage_in "$1"'] if self.has_inputs else []), *self._opening()]
        if prologue:
            lines += [f"jf_prologue {quote(prologue)}", 'jf_enter "$jf_work"']
        return "\n".join([*lines, ""])

    def launch(self, argv: Sequence[str]) -> str:
        """Build the lines that open the streams and execute the command."""
        lines = [f"jf_enter {quote(self.subfolder)}"] if self.subfolder else []
        lines += [f"jf_need {self.container[0] if self.container else quote(argv[0])}", *self._redirections()]
        for_tasks = ['"$@"'] if any(map(self._special, self.tasks.values())) else []
        special = [*self._special(self.env), *for_tasks]
        if self.container:
            words = ["env", *special, *(["nice -n 0 --"] if "=" in argv[0] else [])] if special else []
            return "\n".join(
                [*lines, *self.container_lines, " ".join(["exec", *self.container, *words, join(argv)]), ""]
            )
        words = ["exec", *(["/usr/bin/env", *special] if special else [])]
        # exec would take such a name for an option, and env for a variable. nice passes it on as it is.
        if argv[0].startswith("-") or (special and "=" in argv[0]):
            words.append('"$(PATH=/usr/bin:/bin; command -v nice)" -n 0 --')
        return "\n".join([*lines, " ".join([*words, join(argv)]), ""])

    def epilogue(self, text: str) -> str:
        """Build the file that runs the backend's epilogue with the job's folder and variables."""
        return "\n".join([*self._opening(), f"eval {quote(text)}", ""])

    def finding_work_dir(self) -> list[str]:
        """Build the lines that set jf_work, and make a task's own folder."""
        lines = [f"jf_work={shell_path(self.work_dir)}"]
        if self.folder_per_task:
            lines += self.by_position(lambda own: f"jf_work=$jf_work/{quote(task_folder(own))}")
            lines.append('mkdir -p "$jf_work"')
        return lines

    def _opening(self) -> list[str]:
        """Build the lines that enter the working folder and export the variables."""
        return [
            *self.finding_work_dir(),
            'jf_enter "$jf_work"',
            *(f'export {name}="{expression}"' for name, expression in self.computed_env.items()),
            *self.scheduler_lines,
            *self.exports(self.env),
            *self.by_position(self.own_line),
            "jf_functions",
        ]

    def exports(self, env: Mapping[str, str]) -> list[str]:
        return _container_exports(env, self.only_inside) if self.container else _exports(env)

    def own_line(self, own: Mapping[str, str]) -> str:
        """Build the line that sets one task's variables."""
        return "; ".join([*self.exports(own), " ".join(["set --", *self._special(own)])])

    def _special(self, env: Mapping[str, str]) -> list[str]:
        """Return words for `env`, for the variables that a shell or Apptainer treats as its own."""
        own = APPTAINER_VARIABLE if self.container else SHELL_VARIABLE
        return [quote(f"{name}={value}") for name, value in env.items() if own.fullmatch(name)]

    def by_position(self, line: Callable[[Mapping[str, str]], str]) -> list[str]:
        """Build a `case` that runs each task's own line. It is empty for a plain job."""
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
                own = f' "{self.file_names[name]}"' if name in self.file_names else ""
                lines.append(f'jf_writable {word} {name[3:]} {mode}{own}; exec {number}>>"$jf_file"')
        return lines


def _exports(env: Mapping[str, str]) -> list[str]:
    return [
        f"export {name}={quote(value)}" for name, value in env.items() if not SHELL_VARIABLE.fullmatch(name)
    ]


def _container_exports(env: Mapping[str, str], only_inside: Collection[str]) -> list[str]:
    """Export variables for a container.

    With a prefix, a variable outranks the image's own, and some would disturb Apptainer without it.
    SingularityCE reads only its own prefix. Apptainer reads both, and is silent where they agree.
    """
    passed = {name: value for name, value in env.items() if not APPTAINER_VARIABLE.fullmatch(name)}
    harmless = {
        name: value
        for name, value in passed.items()
        if not (name in only_inside or re.fullmatch("PATH|PWD|HOME|LD_.*", name))
    }
    prefixes = ("APPTAINERENV_", "SINGULARITYENV_")
    return _exports(harmless | {prefix + name: text for prefix in prefixes for name, text in passed.items()})


def shell_path(path: str) -> str:
    """A path as a shell word. `~` stands for the home folder, and a relative path starts there too."""
    if path.startswith("/"):
        return quote(path)
    return '"$HOME"/' + quote("." if path == "~" else path.removeprefix("~/"))
