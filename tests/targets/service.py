"""A scheduler behind a web service, and the means to disturb it."""

import contextlib
import itertools
import re

from tests.harness.front import Front
from tests.harness.waiting import eventually
from tests.targets.base import Target


class ServiceTarget(Target):
    submission = listing = None
    """Patterns for the request that submits a job, and for the one that each poll makes."""
    counted_submission = None
    """That of the request after which a job can start, where repeated submissions are the rule."""
    scheduler = None
    """The daemon that answers: it has stop() and start()."""

    def connect(self):
        """To the real service."""
        raise NotImplementedError

    def settings(self, front):
        """What goes under the type's name."""
        raise NotImplementedError

    def credentials(self):
        raise NotImplementedError

    def hide(self, job_status, answer):
        """The answer as it would be if the service had never heard of the job."""
        raise NotImplementedError

    def new_front(self):
        return self.servers.enter_context(Front(self.servers.directory, self.connect))

    def backend(self, namespace, name="site", front=None, **spec):
        namespace.secret("login", self.credentials())
        own = {**self.settings(front), "secretName": "login", **spec.pop(self.type, {})}
        return super().backend(namespace, name, **{self.type: own}, **spec)

    def rig(self, namespace, operator, **spec):
        return ServiceRig(self, namespace, **spec)


class ServiceRig:
    def __init__(self, target, namespace, **spec):
        self._target, self.front = target, target.new_front()
        self.backend = target.backend(namespace, front=self.front, **spec)
        self.backend.shows("Ready")

    @contextlib.contextmanager
    def outage(self):
        self._target.scheduler.stop()
        try:
            self.backend.shows("SchedulerDown")
            yield
        finally:
            self._target.scheduler.start()

    def forget(self, job_status):
        self.front.fault = lambda request, forward: self._target.hide(job_status, forward(request))

    def with_lost_answer(self, create):
        def lose(request, forward):
            if not re.search(self._target.submission, request.line):
                return forward(request)
            self.front.fault = None
            forward(request)
            return None

        self.front.fault = lose
        return create()

    def submissions(self):
        pattern = self._target.counted_submission or self._target.submission
        lines = [request.line for request in self.front.requests if re.search(pattern, request.line)]
        return len(set(lines) if self._target.counted_submission else lines)

    def calls_per_poll(self):
        """The fewest requests in any of the next few polls."""
        start = len(self.front.requests)

        def polls():
            lines = [request.line for request in self.front.requests[start:]]
            starts = [index for index, line in enumerate(lines) if re.search(self._target.listing, line)]
            return len(starts) > 6 and starts

        return min(after - before for before, after in itertools.pairwise(eventually(polls)))
