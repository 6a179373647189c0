"""`jobferry`, which is also installed as `kubectl-jobferry`."""

import os
import shlex
import signal
import sys
from typing import Annotated

import typer

from jobferry.cli import connecting, reading, sites, starting, steering
from jobferry.cli.convert import convert
from jobferry.cli.operator import operator
from jobferry.cli.sandbox import sandbox
from jobferry.cli.usage import usage
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import say

app = typer.Typer(
    help="Run Kubernetes BatchJobs on batch systems and as pods.",
    context_settings={
        "help_option_names": ["-h", "--help"],
        # Left unset, these flags make typer load pydantic for every command's help.
        "default_map": dict.fromkeys(("help", "install_completion", "show_completion", "version"), False),
    },
    # Loading rich would double the time that help takes.
    rich_markup_mode=None,
    # A traceback with local variables could show a key.
    pretty_exceptions_enable=False,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"jobferry {version('jobferry')}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Take the program's own option, which acts as it is parsed."""


# What follows the command's first word is the command's own.
app.command(context_settings={"allow_interspersed_args": False})(starting.run)
for command in (
    *(starting.submit, starting.upload),
    *(reading.logs, reading.cp, reading.results, reading.describe, usage),
    *(steering.wait, steering.cancel, steering.rerun),
    *(connecting.connect, connecting.login),
    *(convert, sites.folders, sites.render, sites.doctor, operator, sites.release, sites.board),
):
    app.command()(command)


@app.command()
def crds() -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply --server-side -f -`."""
    from jobferry.crds import definitions, to_yaml

    sys.stdout.write(to_yaml(*definitions()))


app.command()(sandbox)


def _command_first(words: list[str]) -> list[str]:
    """Move the command in front of -n and --context, which may precede it as with kubectl.

    As options of the program itself, they would make typer load pydantic for every command's help.
    """
    at = 0
    while at < len(words) and words[at].startswith(("-n", "--namespace", "--context")):
        at += 2 if words[at] in ("-n", "--namespace", "--context") else 1
    return [*words[at : at + 1], *words[:at], *words[at + 1 :]]


def main() -> None:
    """Run the command line, and turn any error into one line and an exit code."""
    try:
        sys.exit(app(_command_first(sys.argv[1:]) or ["--help"], prog_name="jobferry", standalone_mode=False))
    except typer.Abort:
        sys.exit(128 + signal.SIGINT)
    except typer.TyperException as error:
        problem = JobferryError(error.format_message(), error.exit_code)
    except JobferryError as error:
        problem = error
    except OSError as error:
        problem = JobferryError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Exception as error:
        # The operator's faults belong in its log in full.
        if os.environ.get("JOBFERRY_DEBUG") or sys.argv[1:2] == ["operator"]:
            raise
        problem = JobferryError(f"Unexpected {type(error).__name__}: {error} (JOBFERRY_DEBUG=1 shows where)")
    say(str(problem))
    sys.exit(problem.code)


def complete_for_kubectl() -> None:
    """Print completions for `kubectl jobferry`.

    kubectl runs `kubectl_complete-jobferry WORD...`, and reads a choice from each line.
    """
    words = ["jobferry", *_command_first(sys.argv[1:-1]), *sys.argv[1:][-1:]]
    os.environ.update(
        _JOBFERRY_COMPLETE="complete_bash", COMP_WORDS=shlex.join(words), COMP_CWORD=str(len(words) - 1)
    )
    app(prog_name="jobferry")
