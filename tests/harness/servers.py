"""The real servers. Each starts when a test first needs it, and serves all the tests that follow."""

import contextlib

from jobferry import sandbox
from jobferry.sandbox import apptainer, debian
from jobferry.sandbox.control_plane import VERSION, ControlPlane
from jobferry.sandbox.node import Node
from tests.harness.cluster import Cluster
from tests.harness.operator import PROGRAM, Operator
from tests.servers.s3 import S3
from tests.servers.swift import Swift


class Servers(contextlib.ExitStack):
    def __init__(self, kubernetes=VERSION):
        super().__init__()
        self.kubernetes = kubernetes

    def __enter__(self):
        self.directory = self.enter_context(sandbox.workspace())
        self._started = {}
        return self

    def cluster(self, program=PROGRAM):
        def start():
            cluster = Cluster(self.enter_context(ControlPlane(self.directory, self.kubernetes)))
            cluster.install_crds(program)
            return cluster

        return self._once("cluster", start)

    def node(self):
        return self._once("node", lambda: self.enter_context(Node(self.cluster().control_plane)))

    def operator(self):
        def start():
            operator = Operator(self.cluster().control_plane.kubeconfig, self.directory / "operator.log")
            self.callback(operator.kill)
            operator.start()
            return operator

        return self._once("operator", start)

    def curl(self):
        return self._once("curl", lambda: debian.unpack("curl", ["curl"], self.directory / "curl"))

    def curl_setup(self):
        """A backend's `setup` that gives its jobs curl."""
        variables = (f"{name}=${name}:{self.curl().env[name]}" for name in ("PATH", "LD_LIBRARY_PATH"))
        return f"export {' '.join(variables)}"

    def s3(self):
        return self._once("s3", lambda: self.enter_context(S3(self.directory, self.curl())))

    def swift(self):
        return self._once("swift", lambda: self.enter_context(Swift(self.directory)))

    def staging_node(self):
        """The node, with an image for staging and a way to the S3 server."""

        def prepare():
            self.node().add_staging_image()
            self.node().expose(self.s3().port)
            return self.node()

        return self._once("staging", prepare)

    def apptainer(self):
        """Its program, where the site's user can run it."""
        return self._once("apptainer", lambda: apptainer.install(self.directory))

    def target(self, kind, **options):
        return self._once((kind, *options.items()), lambda: self.enter_context(kind.start(self, **options)))

    def _once(self, key, start):
        if key not in self._started:
            self._started[key] = start()
        return self._started[key]
