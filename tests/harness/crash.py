"""Runs `jobferry`, and kills it at one step of a submission: `python -P crash.py STEP JOB operator`."""

import os
import signal
import sys

from jobferry.cli.main import main
from jobferry.kube.client import Api

# Each tells a step of a job's life from a request's path and the text of its body.
STEPS = {
    "finalizer": lambda path, body: "/batchjobs/" in path and "finalizers" in body and "/status" not in path,
    "attempt": lambda path, body: "/batchjobs/" in path and "'token'" in body and "nativeId" not in body,
    "id": lambda path, body: "nativeId" in body,
    "result": lambda path, body: "exitCode" in body,
    "overflow": lambda path, body: "overflowedFrom" in body,
    "tick": lambda path, body: path.endswith("/batchjobs"),
    "record": lambda path, body: "/cronbatchjobs/" in path and "lastJobUid" in body,
    "ungate": lambda path, body: "/batchjobs/" in path and "/gated': None" in body,
    "hold": lambda path, body: "/pods/" in path and "tolerations" in body and "/status" not in path,
    "container": lambda path, body: "/pods/" in path and "containerID" in body,
    "resume": lambda path, body: "/batchjobs/" in path and "'suspend': False" in body,
    "ending": lambda path, body: "/pods/" in path and "terminated" in body,
    "pod": lambda path, body: path.endswith("/pods"),
    "gate": lambda path, body: "/pods/" in path and "schedulingGates" in body,
}


def program(moment, job):
    return sys.executable, "-P", __file__, moment, job


def die_at(moment, job):
    when, _, step = moment.partition("-")
    request = Api._request

    async def fatal_request(self, method, path, body=None, *more, **options):
        hit = job in f"{path}{body}" and not path.endswith("/events") and STEPS[step](path, str(body))
        if hit and when == "before":
            os.kill(os.getpid(), signal.SIGKILL)
        answer = await request(self, method, path, body, *more, **options)
        if hit:
            os.kill(os.getpid(), signal.SIGKILL)
        return answer

    Api._request = fatal_request


if __name__ == "__main__":
    die_at(sys.argv.pop(1), sys.argv.pop(1))
    main()
