"""What needs no cluster: help, mistakes, and the parts that judge what a site sends."""

import subprocess
import sys
from pathlib import Path

import pytest

from jobferry import JobferryError
from jobferry.api.status import Reason
from jobferry.client import diagnosis
from jobferry.client.destination import local_path
from jobferry.client.reporting import one_line
from jobferry.errors import NotReadyReason
from jobferry.jobscript import attempt_index
from tests.harness.cli import Cli
from tests.unit.builders import backend_spec


@pytest.mark.parametrize("arguments", [[], ["run", "--help"], ["board", "--help"]])
def test_help_loads_no_heavy_library(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "jobferry", *arguments], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert (done.returncode, done.stdout[:6], "typer" in loaded) == (0, "Usage:", True)
    assert not loaded & {"kubernetes", "kopf", "aiohttp", "asyncssh", "asyncio", "pydantic", "rich", "yaml"}


@pytest.mark.parametrize(
    ("arguments", "code", "named"),
    [
        ("lgos a", 2, "lgos"),
        ("logs", 2, "JOB"),
        ("logs a --index x", 2, "--index"),
        ("wait a -o xml", 2, "xml"),
        ("wait a --timeout soon", 2, "soon"),
        ("cancel pod/a", 2, "pod/a"),
        ("run --env A true", 2, "NAME=VALUE"),
        ("run --result a true", 2, "NAME=FILE"),
        ("rerun a --index 9-3", 2, "9-3"),
        ("wait", 2, "--selector"),
        ("cp a:b c --all --index 1", 2, "only one"),
        ("cp file here", 2, "JOB:PATH"),
        ("operator --listen 80", 2, "HOST:PORT"),
        ("board -A -n a", 2, "not both"),
        ("board --port 70000", 2, "--port"),
        ("logs a", 1, "no kubeconfig"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, code, named):
    cli = Cli(tmp_path / "absent")
    cli.env.pop("KUBERNETES_SERVICE_HOST", None)
    assert named in cli.refusal(*arguments.split(), code=code)


def test_a_listed_name_cannot_leave_the_destination(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path.parent)
    assert local_path(tmp_path, "a/./b") == tmp_path / "a/b"
    for name in ("../x", "/x", "a/../../x", "link/x", "a\0"):
        with pytest.raises(JobferryError):
            local_path(tmp_path, name)


def test_a_message_cannot_steer_the_terminal():
    assert one_line("a\n\x1b[2Jb") == "a ?[2Jb"


def test_only_tokens_are_read_from_the_index():
    assert attempt_index.parse("1 jfabc\n2 ../../x\nx jfdef\n\0\n3 jfghi.7\n4 jfa/b") == {
        "jfabc": 1,
        "jfghi.7": 3,
    }


def test_each_trouble_has_a_remedy_of_its_own():
    arc = backend_spec(type="arc", arc={"url": "https://127.0.0.1", "secretName": "grid"})
    specs = backend_spec(), arc, backend_spec(type="pool", pool={"members": ["a"]})
    remedies = {
        frozenset(diagnosis.diagnose(reason, "", spec).remedy for spec in specs)
        for reason in [*NotReadyReason, "Unheard"]
    }
    assert len(remedies) == len(NotReadyReason) + 1
    assert (
        "resolve"
        in diagnosis.diagnose("Unreachable", "[Errno -2] Name or service not known", specs[0]).remedy
    )


def test_the_troubleshooting_page_has_every_reason():
    page = (Path(__file__).parents[2] / "docs/guides/troubleshooting.md").read_text()
    reasons = {*NotReadyReason, *Reason} - {Reason.RUNNING, Reason.COMPLETED}
    assert [reason for reason in reasons if f"`{reason}`" not in page] == []
