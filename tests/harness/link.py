"""The operator's connection to a site, without an operator or an API server."""

import asyncio
import base64
import secrets

import pytest

from jobferry.api.backend import BatchBackend
from jobferry.api.token import Token
from jobferry.backends.contract import BackendContext, Handle, Launch
from jobferry.backends.scheduler.backend import BatchSystem
from jobferry.backends.scheduler.shell import Host
from jobferry.errors import BackendError
from jobferry.lifecycle.evidence import Stage
from jobferry.metrics import Meter
from jobferry.plan.resolved import ResolvedReferences
from jobferry.transport.allowed_hosts import AllowedHosts
from jobferry.transport.shell import Shell
from jobferry.transport.ssh import SshTransport
from tests.harness.waiting import PATIENCE
from tests.unit.builders import job

_STREAMS = dict.fromkeys(("stdout", "stdout.file", "stderr", "stderr.file"), 0)


class Link:
    """A backend of type shell. A test may change `secrets`, which are by name."""

    def __init__(self, ssh, secrets, *, allowed=None, restraint=None, **spec):
        self.secrets = secrets
        body = {"metadata": {"name": "site", "uid": "u"}, "spec": {"type": "shell", "ssh": ssh, **spec}}
        resource = BatchBackend.model_validate(body)
        limit = None if allowed is None else AllowedHosts.parse(allowed)
        self.transport = SshTransport(resource.spec.ssh, self._read_secret, limit, restraint)
        services = BackendContext(
            api=None, pods=None, read_secret=self._read_secret, meter=Meter("site", "lab")
        )
        self.backend = BatchSystem(resource, Host(resource.spec), self.transport, services)

    async def _read_secret(self, name):
        return {key: value.encode() for key, value in self.secrets.get(name, {}).items()} or None

    async def sh(self, line):
        return (await Shell(self.transport).run({"step": line}))["step"].out

    def run(self, work):
        """The result of a coroutine, after which the connection is closed."""

        async def closing():
            try:
                async with asyncio.timeout(PATIENCE):
                    return await work
            finally:
                await self.transport.close()

        return asyncio.run(closing())

    def works(self):
        return self.run(self.sh("echo hello")) == "hello\n"

    def failure(self):
        with pytest.raises(BackendError) as raised:
            self.works()
        return raised.value.reason, str(raised.value)

    async def submit(self, script):
        token = "jf" + base64.b32encode(secrets.token_bytes(10)).decode().lower()[:12]
        plan = self.backend.plan(job(script=script), ResolvedReferences(script=script))
        handle = Handle(
            token=Token(token), namespace="lab", name="align", folder=self.backend.places(plan).folder
        )
        answers = await self.backend.submit([Launch(handle=handle, plan=plan)])
        assert answers[token].native_id
        return handle

    async def result(self, handle):
        """The exit code and the output, once polls show the end."""
        while (seen := (await self.backend.observe([handle]))[handle.token]).stage is not Stage.ENDED:
            await asyncio.sleep(0.1)
        logs = await self.backend.files.logs(handle.folder, handle.token, _STREAMS)
        return seen.record.exit_code, logs["stdout"].data.decode()
