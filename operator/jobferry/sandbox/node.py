"""A Kubernetes node that runs real pods: the scheduler, containerd and the kubelet."""

import json
from pathlib import Path

import yaml

from jobferry.sandbox import cgroups, commands, debian
from jobferry.sandbox.cache import link_or_copy
from jobferry.sandbox.control_plane import API_SERVICE_ADDRESS, ControlPlane
from jobferry.sandbox.directories import make_directory, write_file
from jobferry.sandbox.errors import Unavailable, last_lines
from jobferry.sandbox.image import with_libraries, write_busybox_image
from jobferry.sandbox.part import Part
from jobferry.sandbox.ports import LOOPBACK

IMAGE = "localhost/busybox:sandbox"
STAGING_IMAGE = "localhost/staging:sandbox"
PAUSE_IMAGE = "localhost/pause:sandbox"
PACKAGES = ("containerd", "runc", "containernetworking-plugins", "busybox-static", "socat")

# These exist only in the node's network namespace. The kubelet refuses a loopback address for itself.
NODE_ADDRESS = "10.87.0.1"
POD_RANGE = "10.88.0.0/22"
NAMESPACES = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--net", "--uts", "--ipc")

CONTAINERD_CONF = """\
version = 2
# It would create /opt/containerd on the host.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[grpc]
address = "{directory}/containerd.sock"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause_image}"
# It would load a profile into the host's kernel.
disable_apparmor = true
# Lowering the score takes CAP_SYS_RESOURCE, which root does not always have.
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{plugins}"
conf_dir = "{directory}/cni"
"""

POD_NETWORK = {
    "cniVersion": "1.0.0",
    "name": "sandbox",
    "plugins": [
        {"type": "ptp", "ipam": {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]}}
    ],
}


class Node(Part):
    """Runs a node in Linux namespaces of its own.

    Pods reach each other and the API server, and nothing else.
    """

    # The API server resolves this name to reach the kubelet, for logs and exec.
    name = "localhost"

    def __init__(self, control_plane: ControlPlane) -> None:
        super().__init__(control_plane.sandbox_directory, "node")
        self._control_plane = control_plane

    def import_image(self, tar: Path) -> None:
        """Load an OCI archive, or the output of `docker save`."""
        ctr: commands.Argv = [self._programs.program("ctr"), "--address", self.directory / "containerd.sock"]
        commands.output([*ctr, "--namespace", "k8s.io", "images", "import", tar], self._programs.env)

    def add_staging_image(self) -> None:
        """Build STAGING_IMAGE from BusyBox and Debian's curl."""
        curl = debian.unpack("curl", ["curl"], self.directory / "curl")
        files = with_libraries(curl.program("curl"), curl.env)
        write_busybox_image(
            self._programs.program("busybox"), [STAGING_IMAGE], self.directory / "staging.tar", files
        )
        self.import_image(self.directory / "staging.tar")

    def expose(self, port: int, address: str = NODE_ADDRESS) -> None:
        """Let pods and the API server reach a port of the host's loopback, at an address of the node."""
        socket, pid = f"{self.directory}/{port}.sock", self.daemons["kubelet"].pid
        ends = {
            "host": ["socat", f"UNIX-LISTEN:{socket},fork,backlog=128", f"TCP:{LOOPBACK}:{port}"],
            "node": [
                *("nsenter", f"--net=/proc/{pid}/ns/net", "socat"),
                *(f"TCP-LISTEN:{port},bind={address},fork,backlog=128", f"UNIX-CONNECT:{socket}"),
            ],
        }
        for end, argv in ends.items():
            self._start_daemon(f"relay-{port}-{end}", argv, env=self._programs.env)

    def _start(self) -> None:
        tree = self._cleanup.enter_context(cgroups.private_tree())
        trial = commands.run([*NAMESPACES, "true"])
        if trial.returncode:
            raise Unavailable(f"it needs namespaces of its own: {last_lines(trial.stderr)}")
        self.directory.chmod(0o700)
        self._programs = self._unpack()
        self._configure_containerd()
        self._start_scheduler()
        self._start_relay()
        self._start_kubelet(tree)

    @property
    def image_archive(self) -> Path:
        """IMAGE, as `docker save` would write it."""
        return self.directory / "busybox.tar"

    def _unpack(self) -> debian.Programs:
        return debian.unpack("containerd", PACKAGES, self.directory / "programs")

    def _configure_containerd(self) -> None:
        plugins = self._programs.find("usr/lib/cni")
        conf = CONTAINERD_CONF.format(directory=self.directory, pause_image=PAUSE_IMAGE, plugins=plugins)
        write_file(self.directory / "containerd.toml", conf)
        write_file(make_directory(self.directory / "cni") / "sandbox.conflist", json.dumps(POD_NETWORK))
        busybox = self._programs.program("busybox")
        write_busybox_image(busybox, [IMAGE, PAUSE_IMAGE], self.image_archive)

    def _start_scheduler(self) -> None:
        scheduler = self._control_plane.programs / "kube-scheduler"
        options = [
            f"--kubeconfig={self._control_plane.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
        ]
        self._start_daemon("kube-scheduler", [scheduler, *options])

    def _start_relay(self) -> None:
        """Start the host's end of the socket that leads from the node to the API server."""
        ends = "UNIX-LISTEN:api.sock,fork,backlog=128", f"TCP:{LOOPBACK}:{self._control_plane.port},nodelay"
        self._start_daemon("api-relay", ["socat", *ends], env=self._programs.env)

    def _start_kubelet(self, tree: cgroups.CgroupTree) -> None:
        # The node hides the host's /var/lib and /run, where the cache may be.
        kubelet = self.directory / "kubelet"
        link_or_copy(self._control_plane.programs / "kubelet", kubelet)
        for name in ("lib", "log"):
            make_directory(self.directory / name)
        config = write_file(self.directory / "kubelet.yaml", yaml.safe_dump(self._kubelet_config()))
        init = write_file(self.directory / "init.sh", Path(__file__).with_name("node_init.sh").read_text())
        argv: commands.Argv = [
            *tree.prefix(),
            *NAMESPACES,
            *(
                "/bin/sh",
                init,
                str(self._control_plane.port),
                API_SERVICE_ADDRESS,
                self._control_plane.node_socket,
            ),
            kubelet,
            f"--config={config}",
            f"--kubeconfig={self._control_plane.kubeconfig}",
            f"--hostname-override={self.name}",
            f"--node-ip={NODE_ADDRESS}",
        ]
        self._cleanup.callback(self._control_plane.delete, f"/api/v1/nodes/{self.name}")
        env = {**self._programs.env, "NODE_ADDRESS": NODE_ADDRESS}
        self._start_daemon("kubelet", argv, env=env, ready=self._schedulable)

    def _kubelet_config(self) -> dict[str, object]:
        return {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": LOOPBACK,
            "tlsCertFile": str(self._control_plane.serving.certificate),
            "tlsPrivateKeyFile": str(self._control_plane.serving.key),
            "authentication": {"x509": {"clientCAFile": str(self._control_plane.ca_certificate)}},
            "containerRuntimeEndpoint": f"unix://{self.directory}/containerd.sock",
            "volumePluginDir": str(self.directory / "volume-plugins"),
            # No systemd manages the node's cgroups, under v1 or v2.
            "cgroupDriver": "cgroupfs",
            "failCgroupV1": False,
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "resolvConf": "",
            # Nothing answers there, but without an address every pod gets a warning.
            "clusterDNS": [NODE_ADDRESS],
            "makeIPTablesUtilChains": False,
            # Naming one threshold drops the others, so a full disk on the host evicts nothing.
            "evictionHard": {"memory.available": "0%"},
            # An image that was collected could not be pulled again.
            "imageGCHighThresholdPercent": 100,
        }

    def _schedulable(self) -> bool:
        """True once the node is Ready and has no taints."""
        answer = self._control_plane.get(f"/api/v1/nodes/{self.name}")
        if answer is None:
            return False
        node = json.loads(answer)
        conditions = {entry["type"]: entry["status"] for entry in node["status"].get("conditions", [])}
        return conditions.get("Ready") == "True" and not node["spec"].get("taints")
