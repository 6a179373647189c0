"""Debian's OCI registry on loopback, without TLS."""

from jobferry.sandbox import commands, debian, ports
from jobferry.sandbox.directories import write_file
from jobferry.sandbox.image import write_busybox_image
from jobferry.sandbox.part import Part

CONF = """\
version: 0.1
http: {{addr: "{address}"}}
storage: {{filesystem: {{rootdirectory: "{directory}/data"}}}}
"""


class Registry(Part):
    def __init__(self, directory):
        super().__init__(directory, "registry")

    def push(self, name, files=None, config=None):
        """Store BusyBox and these files, by their paths in the image, and return the image's full name."""
        image, archive = f"{self.address}/{name}", self.directory / "image.tar"
        write_busybox_image(self._programs.program("busybox"), [image], archive, files, config)
        copy = ("--insecure-policy", "copy", "--dest-tls-verify=false")
        argv = [self._programs.program("skopeo"), *copy, f"docker-archive:{archive}", f"docker://{image}"]
        commands.output(argv, self._programs.env)
        return image

    def requests(self):
        """Its log, which has a line for each request."""
        return self.daemons["registry"].log.read_text()

    def _start(self):
        packages = ["docker-registry", "skopeo", "busybox-static"]
        self._programs = debian.unpack("registry", packages, self.directory / "programs")
        port = self._reserve_port()
        self.address = f"{ports.LOOPBACK}:{port}"
        conf = CONF.format(address=self.address, directory=self.directory)
        self._start_daemon(
            "registry",
            [
                self._programs.program("docker-registry"),
                "serve",
                write_file(self.directory / "conf.yml", conf),
            ],
            # Version 3 sends traces unless it is told not to.
            env={**self._programs.env, "OTEL_TRACES_EXPORTER": "none"},
            ready=lambda: ports.listening(port),
        )
