"""A scheduler behind a web service, and the means to disturb it."""

import contextlib
import itertools
import re

from jobferry.sandbox.directories import unused_directory
from tests.harness.front import Front, page
from tests.harness.waiting import eventually
from tests.targets.base import Target, waiting_for


class ServiceTarget(Target):
    submission = admission = listing = None
    """Patterns for the requests that submit a job and let it start, and for the one that each poll makes."""
    row_change = None
    """A pattern and its replacement, which change the form of each job in the listing."""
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

    def files(self, job_status, pattern):
        """In the job's folder."""
        raise NotImplementedError

    def output(self, job):
        files = self.files(status := job.status, f"{status['attempt']['token']}/stdout")
        return "".join(file.read_bytes().decode() for file in files)

    def outputs(self, job):
        files = self.files(job.status, "**/stdout")
        return sorted(line for file in files for line in file.read_text().splitlines())

    def gate(self):
        path = unused_directory(self.servers.directory, "gate") / "open"
        return waiting_for(path), path.touch

    def new_front(self):
        return self.servers.enter_context(Front(self.servers.directory, self.connect))

    def backend(self, namespace, name="site", front=None, **spec):
        namespace.secret(self.type, self.credentials())
        own = {**self.settings(front), "secretName": self.type, **spec.pop(self.type, {})}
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

    def change_rows(self):
        """Each job's part of the listing gets a form that the backend does not know."""

        def changed(request, forward):
            answer = forward(request)
            if re.search(self._target.listing, request.line):
                answer.body = re.sub(*self._target.row_change, answer.body)
            return answer

        self.front.fault = changed

    def break_listing(self):
        self.front.fault = lambda request, forward: (
            page(500)(request, forward) if re.search(self._target.listing, request.line) else forward(request)
        )

    def mend(self):
        self.front.fault = None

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
        """Those that could start."""
        return len({one.line for one in self.front.requests if re.search(self._target.admission, one.line)})

    def calls_per_poll(self):
        """The fewest requests in any of the next few polls, apart from those that let new jobs start."""
        start = len(self.front.requests)

        def polls():
            lines = [
                one.line
                for one in self.front.requests[start:]
                if not re.search(self._target.admission, one.line)
            ]
            starts = [index for index, line in enumerate(lines) if re.search(self._target.listing, line)]
            return len(starts) > 6 and starts

        return min(after - before for before, after in itertools.pairwise(eventually(polls)))
