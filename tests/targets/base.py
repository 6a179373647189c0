"""A backend under test, and what a person could do to it behind the operator's back."""

import secrets
from shlex import quote

from tests.harness.cluster import BRISK
from tests.harness.login import Login
from tests.targets.rig import Shims, SiteRig


def waiting_for(path):
    return f"until [ -e {quote(str(path))} ]; do sleep 0.2; done"


class Target:
    type = None
    job_fields = {}
    """What every job needs here."""
    held = {"nativeArgs": ["--hold"]}
    """Fields that submit a job in a hold."""
    refused = ({"queue": "nowhere"}, "")
    """Fields that the scheduler refuses, and words of its answer."""

    def backend(self, namespace, name="site", **spec):
        """A backend that is not necessarily ready yet."""
        return namespace.backend({"type": self.type, **BRISK, **spec}, name)

    def job(self, namespace, name=None, **spec):
        return namespace.job({"backend": "site", **self.job_fields, **spec}, name)

    def waiting_jobs(self, namespace, count, **spec):
        """Jobs that reach the scheduler and do not start."""
        return [self.job(namespace, **self.held, **spec) for _ in range(count)]

    def output(self, job):
        """What the job wrote to standard output."""
        raise NotImplementedError

    def outputs(self, job):
        """The lines that all of its attempts and tasks wrote there, sorted."""
        raise NotImplementedError

    def failures(self, job):
        """The lines of an array's record, split into fields."""
        namespace, selector = job.namespace, job.status["tasks"]["record"]
        maps = namespace.cluster.core.list_namespaced_config_map(
            namespace.name, label_selector=selector
        ).items
        return [line.split("\t") for one in maps for line in one.data.values()]

    def gate(self):
        """A shell line at which a job waits, and the function that lets it go on."""
        raise NotImplementedError

    def is_live(self, job_status):
        """Whether the scheduler still has the job queued or running."""
        raise NotImplementedError

    def cancel(self, job_status):
        raise NotImplementedError

    def release(self, job_status):
        """Lift the hold."""
        raise NotImplementedError

    def rig(self, namespace, operator, **spec):
        """A ready backend named site, with the means to disturb it."""
        raise NotImplementedError


class SiteTarget(Target):
    """A batch system behind SSH. Its methods need no more than a user's login, so they work on any site."""

    settings = {}
    """What every backend needs here."""
    submit_command = None
    listing = None
    """A pattern for the command line that begins each poll."""
    row_change = None
    """A script for `sed -E` that changes the form of each job's row in the listing and in accounting."""
    commands = ()
    """All of the scheduler's commands that the driver calls."""
    scheduler = None
    """The daemon that answers them, where the tests run it: it has stop() and start()."""

    def __init__(self, login, settings=None):
        self.login = login
        self.settings = {**self.settings, **(settings or {})}
        self.home = login.sh("cd && pwd").strip()

    @classmethod
    def at(cls, backend, secret):
        """Somebody's own site, from its manifests."""
        spec = dict(backend["spec"])
        login = Login(spec.pop("ssh"), secret, spec.pop("setup", ""))
        # The defaults, unless the manifest asks for more: the tests' own pace would not be polite.
        return cls(login, {**dict.fromkeys(BRISK), **spec})

    def backend(self, namespace, name="site", **spec):
        namespace.secret("key", {"ssh-privatekey": self.login.private_key})
        return super().backend(namespace, name, **self.spec(**spec))

    def spec(self, **spec):
        setup = "\n".join(filter(None, [self.login.setup, spec.pop("setup", "")]))
        ssh = {**self.login.ssh, "secretName": "key", **spec.pop("ssh", {})}
        return {**self.settings, "ssh": ssh, "setup": setup, **spec}

    def output(self, job):
        attempt = job.status["attempt"]
        return self.login.read(f"{attempt['placement']['folder']}/{attempt['token']}/stdout")

    def outputs(self, job):
        status = job.status
        folder = quote((status.get("array") or status["attempt"])["placement"]["folder"])
        return sorted(self.login.sh(f"find {folder} -name stdout -type f -exec cat {{}} +").splitlines())

    def failures(self, job):
        return [line.split("\t") for line in self.login.read(job.status["tasks"]["record"]).splitlines()]

    def folder(self):
        """A new folder that jobs can write to."""
        path = f"{self.home}/.jobferry-tests/{secrets.token_hex(4)}"
        self.login.sh(f"mkdir -p {quote(path)}")
        return path

    def gate(self):
        path = f"{self.folder()}/gate"
        return waiting_for(path), lambda: self.login.sh(f"touch {quote(path)}")

    def shims(self):
        return Shims(self)

    def rig(self, namespace, operator, **spec):
        return SiteRig(self, namespace, **spec)
