"""slurmrestd and ARC behind a proxy, and the faults of a web service."""

import contextlib
import json
import re
import threading
import time

from tests.harness.front import Message, page
from tests.soak import faults
from tests.soak.faults import a_while, fault, soon
from tests.soak.site import SLURM_CONF, Site, SlurmSite
from tests.targets.arc import ArcTarget
from tests.targets.slurmrest import SlurmRestTarget

ON_SERVICE = {"scheduler down": faults.scheduler_down}


class ServiceSite(Site):
    faults, has_folders, has_files = ON_SERVICE, False, False

    def __enter__(self):
        self.target = self.enter_context(self._start())
        self.front = self.target.new_front()
        return self

    def backend(self, namespace, **spec):
        return self.target.backend(namespace, self.name, self.front, **spec)

    @contextlib.contextmanager
    def meddling(self, pattern, change, *, once=True):
        """`change` answers the requests that match."""
        hit = threading.Event()

        def answer(request, forward):
            if (once and hit.is_set()) or not re.search(pattern, request.line):
                return forward(request)
            hit.set()
            return change(request, forward)

        self.front.fault = answer
        yield hit.is_set
        self.front.fault = None


def _lost_answer(request, forward):
    forward(request)


def _once(soak, site, pattern, change):
    with site.meddling(pattern, change) as hit:
        soak.jobs.create(site)
        return soon(hit)


def _late(soak):
    seconds = soak.accounting_delay + soak.random.randint(*soak.lateness)
    soak.quiet_after = max(soak.quiet_after, time.monotonic() + seconds + 20)
    return lambda request, forward: threading.Timer(seconds, forward, [request]).start()


@fault(ON_SERVICE)
def submit_lands_unanswered(soak, site):
    return _once(soak, site, site.target.submission, _lost_answer)


@fault(ON_SERVICE)
def submit_lands_late(soak, site):
    return _once(soak, site, site.target.submission, _late(soak))


@fault(ON_SERVICE)
def submit_never_lands(soak, site):
    return _once(soak, site, site.target.submission, page(504))


@fault(ON_SERVICE)
def gate_lifted_unanswered(soak, site):
    return _once(soak, site, site.target.admission, _lost_answer)


@fault(ON_SERVICE)
def gate_lifted_late(soak, site):
    return _once(soak, site, site.target.admission, _late(soak))


@fault(ON_SERVICE)
def error_pages(soak, site):
    with site.meddling("", page(soak.random.choice([200, 401, 429, 500, 502])), once=False) as hit:
        return soon(hit) and a_while(soak, site, outage=True)


@fault(ON_SERVICE)
def every_job_unlisted(soak, site):
    with site.meddling(site.target.listing, site.without_jobs, once=False) as hit:
        return soon(hit) and a_while(soak, site)


class SlurmRestSite(ServiceSite, SlurmSite):
    name = "slurmrest"
    faults = ON_SERVICE | {
        name: faults.ON_SITE[name]
        for name in ("accounting down", "node dies", "preemption", "requeue by an admin")
    }

    @contextlib.contextmanager
    def _start(self):
        with SlurmRestTarget.start(self._servers, accounting=True, extra_conf=SLURM_CONF) as target:
            self.run, self.daemon = target.slurm.run, target.slurm.daemon
            yield target

    def without_jobs(self, request, forward):
        return Message(json.dumps({"meta": {}, "errors": [], "jobs": []}).encode())


class ArcSite(ServiceSite):
    name = "arc"

    def _start(self):
        return ArcTarget.start(self._servers)

    def queue(self):
        """A twin waits at its gate until ARC gives it up, and never reaches the batch system."""
        states = (self.target.arex.directory / "control/processing").glob("*.status")
        with contextlib.suppress(FileNotFoundError):
            return [file.name for file in states if "PREPARING" not in file.read_text()]
        return ["some job is moving on"]

    def without_jobs(self, request, forward):
        gone = [{**job, "status-code": "404", "state": "None"} for job in json.loads(request.body)["job"]]
        return Message(json.dumps({"job": gone}).encode())
