"""What the unit tests of PBS and Torque share."""

import re
import shlex
from dataclasses import replace

from jobferry.plan.builder import make_plan
from jobferry.transport.shell import Reply
from tests.fakes.pbs_family import record
from tests.unit.builders import RECORDINGS, TOKEN, backend_spec, job

SERVER = "Server: head\n    server_state = Active\n\n"


def command(kind, spec, backend=None, **changes):
    settings = backend_spec(type=kind.type, **backend or {})
    plan = replace(make_plan(job(**spec), settings, kind.capabilities), **changes)
    return shlex.split(kind(settings).submit_command(plan, "name"))


def resources(*native_args, **values):
    return {"resources": values, "nativeArgs": list(native_args)}


def job_record(state, number=7, token=TOKEN, **values):
    return record(f"Job Id: {number}.head", {"Job_Name": f"{token}-align", "job_state": state, **values})


def listing(driver, text):
    return driver.parse_listing({"qstat": Reply(0, text + SERVER)})


def seen(driver, state, **values):
    (entry,) = listing(driver, job_record(state, **values)).entries
    return entry.observation


def ours(text):
    """The same records, of jobs that jobferry has named."""
    return text.replace("Job_Name = ", f"Job_Name = {TOKEN}-")


def replies(recording, pattern):
    """What each command that matches answered in a recording of OpenPBS."""
    runs = re.findall(
        r"^\$ ([^\n]*)\n\[exit (\d+)\]\n--- stdout\n(.*?)--- stderr\n(.*?)--- end$",
        (RECORDINGS / "pbs" / f"{recording}.txt").read_text(),
        re.MULTILINE | re.DOTALL,
    )
    return [Reply(int(status), out, errors) for line, status, out, errors in runs if re.search(pattern, line)]
