"""The operator as a process of its own, which a test can kill."""

import http.client
import os
import subprocess
import sys

import psutil

from tests.harness.waiting import eventually

PROGRAM = (sys.executable, "-m", "jobferry")
AWS_AUTHORITIES = "aws-authorities.crt"
LEADS = "The operator is running"


def fetch(port, path, headers=None):
    """The status and the text."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", path, headers=headers or {})
    answer = connection.getresponse()
    text = answer.read().decode()
    connection.close()
    return answer.status, text


class Operator:
    def __init__(self, kubeconfig, log):
        self.kubeconfig, self.log = kubeconfig, log
        self.process = None
        self._is_plain = False

    def start(self, *options, program=PROGRAM, env=None, cwd=None, listen=True, until=LEADS):
        self.kill()
        self._is_plain = (options, program, env, cwd, listen) == ((), PROGRAM, None, None, True)
        started = self.output().count(until)
        aws = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CA_BUNDLE": str(self.log.with_name(AWS_AUTHORITIES))}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*program, "operator", *options, *(["--listen", "127.0.0.1:0"] if listen else [])],
                env={**os.environ, "KUBECONFIG": str(self.kubeconfig), **aws, **(env or {})},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Linux shares out the CPU by session, and each of the servers has its own.
                start_new_session=True,
            )
        eventually(lambda: self.output().count(until) > started or not self.running)
        assert self.output().count(until) > started, self.output()[-3000:]

    def restore(self):
        """Have it run as it does by default, whatever a test has done to it."""
        if not (self.running and self._is_plain):
            self.start()

    @property
    def port(self):
        sockets = psutil.Process(self.process.pid).net_connections()
        return next(one.laddr.port for one in sockets if one.status == psutil.CONN_LISTEN)

    def get(self, path):
        return fetch(self.port, path)

    def metric(self, name):
        """The sum of the series whose line begins so."""
        lines = self.get("/metrics")[1].splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(name))

    def await_polls(self, namespace, count):
        """Return once the namespace's backend named site has been polled so often, well or in vain."""
        labels = f'{{backend="site",backend_namespace="{namespace.name}"'
        polls, last = 0, None

        def enough():
            nonlocal polls, last
            names = ("jobferry_last_poll_age_seconds", "jobferry_scheduler_errors_total")
            age, errors = (self.metric(name + labels) for name in names)
            polls += last is not None and (age < last[0] or errors > last[1])
            last = age, errors
            return polls >= count

        eventually(enough, what=lambda: f"{polls} polls", pause=0.3)

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def output(self):
        return self.log.read_text() if self.log.exists() else ""
