"""The rig of tests/controller: an operator, an API server, sites and a node, all on one clock."""

import asyncio
from functools import partial

from tests.rig.api import MemoryServer
from tests.rig.kubelet import StubKubelet
from tests.rig.namespace import MemoryNamespace
from tests.rig.operator import InProcessOperator, owned_task
from tests.rig.slurm import StubSlurm, StubTransport
from tests.rig.timeline import Clock, Timeline


class World:
    def __init__(self, folder, monkeypatch):
        self._folder, self._sites, self._operators = folder, {}, []
        self.timeline, self.server = Timeline(), MemoryServer()
        self.timeline.set_task_factory(owned_task)
        self.wait, self.sleep = self.timeline.wait, self.timeline.sleep
        self.kubelet = StubKubelet(self.server, self.timeline)
        monkeypatch.setattr("jobferry.clock.source", Clock(self.timeline))
        monkeypatch.setattr("jobferry.backends.registry.SshTransport", self._transport)

    def _transport(self, ssh, read_secret, allowed, restraint):
        """An account has the site USER@HOST where there is one, and reads its Secret before each command."""
        site = self._sites.get(f"{ssh.user}@{ssh.host}") or self._sites[ssh.host]
        return StubTransport(site, partial(read_secret, ssh.secret_name) if restraint else None)

    def another_server(self):
        """The API server of another cluster, which has no node."""
        return MemoryServer()

    def namespace(self, name, server=None):
        return MemoryNamespace(server or self.server, self.timeline, name)

    def operator(self, server=None, **options):
        self._operators.append(operator := InProcessOperator(server or self.server, self.timeline, **options))
        operator.start()
        return operator

    def slurm(self, host):
        self._sites[host] = Site(host, self._folder / host, self.timeline)
        return self._sites[host]

    def close(self):
        for operator in self._operators:
            operator.kill()
        for site in self._sites.values():
            site.close()
        self.wait(lambda: not asyncio.all_tasks(self.timeline), what=lambda: asyncio.all_tasks(self.timeline))
        self.timeline.close()


class Site(StubSlurm):
    """A stub Slurm that can make its backends, with the product's own timers, and their jobs."""

    def __init__(self, host, folder, timeline):
        super().__init__(folder, timeline)
        ssh = {"host": host, "user": "lab", "secretName": "key", "knownHosts": f"{host} ssh-ed25519 AAAA"}
        self.spec = {"type": "slurm", "ssh": ssh}

    def backend(self, namespace, name="site", **spec):
        backend = namespace.backend(self.spec | spec, name)
        backend.shows("Ready")
        return backend

    def job(self, namespace, name=None, **spec):
        return namespace.job({"backend": "site", **spec}, name)
