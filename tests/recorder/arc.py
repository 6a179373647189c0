import contextlib
import json

from tests.harness.waiting import eventually
from tests.servers.arex import Arex

JOBS = {"success": "true", "three": "exit 3", "running": "sleep 600", "cancelled": "sleep 600"}


def _submit(arex, case):
    description = f'&(executable="/bin/sh")(arguments="-c" "{JOBS[case]}")(jobname="{case}")'
    headers = {"Accept": "application/json", "Content-Type": "application/rsl"}
    with contextlib.closing(arex.connect()) as connection:
        connection.request("POST", "/arex/rest/1.0/jobs?action=new", description, headers)
        return json.load(connection.getresponse())


def record(directory, version):
    with Arex(directory, version) as arex:
        answers = {"nothing": arex.ask("GET", "jobs")[1]} | {case: _submit(arex, case) for case in JOBS}
        ids = {case: arex.first(answers[case])["id"] for case in JOBS}

        def act(action, *native_ids):
            body = {"job": [{"id": one} for one in native_ids]}
            return json.loads(arex.ask("POST", f"jobs?action={action}", body)[1])

        def shown(case, state):
            return f"arcrest:{state}" in json.dumps(act("info", ids[case]))

        eventually(lambda: shown("cancelled", "RUNNING"))
        act("kill", ids["cancelled"])
        for case, state in zip(JOBS, ("FINISHED", "FAILED", "RUNNING", "KILLED"), strict=True):
            eventually(lambda case=case, state=state: shown(case, state))
        answers |= {action: act(action, *ids.values(), "unknown") for action in ("status", "info")}
        return {f"arc-{version}": answers | {"site": json.loads(arex.ask("GET", "info")[1])}}
