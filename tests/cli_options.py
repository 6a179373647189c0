"""Writes each command's options, as its --help has them, into the docs: `python -m tests.cli_options`."""

from pathlib import Path

from typer.main import get_command

from jobferry.cli.main import app

PAGE = Path(__file__).parent.parent / "docs/reference/cli-options.md"
INTRODUCTION = """\
# Options of the commands

`make docs` generates this page from the commands' help. [The command line](cli.md) explains the commands.
"""


def row(option):
    names = ", ".join(f"`{name}`" for name in sorted(option.opts, key=len))
    value = "" if option.is_flag else f" `{option.metavar or 'VALUE'}`"
    return f"| {names}{value} | {option.help} |\n"


def section(name, command):
    summary = command.help.splitlines()[0]
    rows = [row(option) for option in command.params if option.param_type_name == "option"]
    table = f"\n| Option | Meaning |\n| --- | --- |\n{''.join(rows)}" if rows else ""
    return f"\n## {name}\n\n{summary}\n{table}"


def page():
    commands = get_command(app).commands
    return INTRODUCTION + "".join(section(name, command) for name, command in commands.items())


if __name__ == "__main__":
    PAGE.write_text(page())
