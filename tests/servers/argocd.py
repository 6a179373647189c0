"""Argo CD's application controller and repo server, which sync Applications from local Git folders.

The controller's metrics listen on every address, so all of it has a network namespace of its own.
"""

import secrets

import yaml

from jobferry.sandbox import conda, debian
from jobferry.sandbox.directories import make_directory
from jobferry.sandbox.ports import LOOPBACK
from tests.servers.definitions import loose_definition
from tests.servers.namespace import Isolated

NAMESPACE = "argocd"
API_VERSION = "argoproj.io/v1alpha1"
# Below the range that the kernel hands out, in which the API server has its port.
_REDIS, _REPO_SERVER, _REPO_METRICS, _CONTROLLER_METRICS = 6379, 8081, 8084, 8082


def programs():
    """The folder of `argocd`, which holds every component, and of `redis-server`."""
    return conda.install("argocd", ["argocd-cli 3.*", "redis-server"])


class ArgoCD(Isolated):
    def __init__(self, cluster, settings):
        """`settings` is a file with a patch for the ConfigMap argocd-cm."""
        super().__init__(cluster.control_plane.sandbox_directory, "argocd")
        self._cluster, self._settings = cluster, settings

    def _start(self):
        self._install()
        self._make_network()
        self._relay_api_server()
        folder, scratch = programs(), str(make_directory(self.directory / "tmp"))
        redis = [folder / "redis-server", "--bind", LOOPBACK, "--port", _REDIS, "--save", ""]
        self._serve("redis", redis, _REDIS)
        env = {
            **self._cluster.control_plane.env,
            **dict.fromkeys(("HOME", "TMPDIR", "ARGOCD_TLS_DATA_PATH", "ARGOCD_SSH_DATA_PATH"), scratch),
            "ARGOCD_PLUGINSOCKFILEPATH": scratch,
            "ARGOCD_ASK_PASS_SOCK": f"{scratch}/askpass.sock",
            "ARGOCD_GPG_ENABLED": "false",
            # The destination `in-cluster` then means the kubeconfig's cluster.
            "ARGOCD_FAKE_IN_CLUSTER": "true",
        }
        components = {
            ("repo-server", _REPO_SERVER): [
                *("--disable-tls", f"--address={LOOPBACK}", f"--port={_REPO_SERVER}"),
                *(f"--metrics-address={LOOPBACK}", f"--metrics-port={_REPO_METRICS}"),
            ],
            ("application-controller", _CONTROLLER_METRICS): [
                *(f"--namespace={NAMESPACE}", f"--metrics-port={_CONTROLLER_METRICS}"),
                *(f"--repo-server={LOOPBACK}:{_REPO_SERVER}", "--repo-server-plaintext"),
                # Each resource's health then shows in the Application, and not only in Redis.
                "--persist-resource-health",
            ],
        }
        for (name, port), options in components.items():
            argv = [folder / "argocd", f"--redis={LOOPBACK}:{_REDIS}", *options]
            self._serve(name, argv, port, env | {"ARGOCD_BINARY_NAME": f"argocd-{name}"})

    def _install(self):
        def apply(*documents):
            self._cluster.kubectl("-n", NAMESPACE, "apply", "-f", "-", stdin=yaml.safe_dump_all(documents))

        def own(kind, name, **fields):
            metadata = {"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}}
            return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}

        # The package has none of Argo CD's own CRDs.
        apply(
            *(
                loose_definition(API_VERSION, kind)
                for kind in ("Application", "AppProject", "ApplicationSet")
            ),
            own("Namespace", NAMESPACE),
            own("ConfigMap", "argocd-cm"),
            own("Secret", "argocd-secret", stringData={"server.secretkey": secrets.token_hex()}),
        )
        self._cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        self._cluster.kubectl("-n", NAMESPACE, "patch", "cm", "argocd-cm", f"--patch-file={self._settings}")
        project = {
            "sourceRepos": ["*"],
            "destinations": [{"name": "in-cluster", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "jobferry.dev", "kind": "*"}],
        }
        apply(own("AppProject", "default", apiVersion=API_VERSION, spec=project))

    def _relay_api_server(self):
        """Give the API server the same address inside the namespace as outside."""
        socat, port = (
            debian.unpack("socat", ["socat"], self.directory / "socat"),
            self._cluster.control_plane.port,
        )
        outside = ["socat", "UNIX-LISTEN:api.sock,fork,backlog=128", f"TCP:{LOOPBACK}:{port},nodelay"]
        self._start_daemon(
            "relay-outside", outside, env=socat.env, ready=(self.directory / "api.sock").exists
        )
        inside = [
            "socat",
            f"TCP-LISTEN:{port},bind={LOOPBACK},fork,nodelay,backlog=128",
            "UNIX-CONNECT:api.sock",
        ]
        self._serve("relay-inside", inside, port, socat.env)

    def _serve(self, name, argv, port, env=None):
        self._start_daemon(name, [*self.inside, *argv], env=env, ready=lambda: self._listens(port))
