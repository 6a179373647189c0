"""A Kubernetes control plane: etcd, the API server and the controller manager."""

import base64
import http.client
import ipaddress
import ssl
import subprocess
from pathlib import Path

import yaml
from cryptography import x509

from jobferry.sandbox import commands, conda
from jobferry.sandbox.cache import link_or_copy
from jobferry.sandbox.certificates import Authority
from jobferry.sandbox.directories import make_directory, write_file
from jobferry.sandbox.part import Part
from jobferry.sandbox.ports import LOOPBACK

VERSION = "1.34"
SERVICE_RANGE = "10.96.0.0/24"
API_SERVICE_ADDRESS = "10.96.0.1"
_MUTATING_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)


class ControlPlane(Part):
    """Runs etcd, the API server and the controller manager on loopback."""

    kubeconfig: Path
    """An administrator's kubeconfig, for the namespace default."""
    kubectl: Path
    """The kubectl program. It is alone in its directory, which can therefore go on PATH."""
    port: int

    def __init__(self, directory: Path, version: str = VERSION) -> None:
        super().__init__(directory, "kubernetes")
        self.version = version
        self._packages = [
            *(f"kubernetes-{part} {version}.*" for part in ("server", "node", "client")),
            "etcd",
        ]

    @property
    def env(self) -> dict[str, str]:
        """The variables that point kubectl here, and keep its cache out of the caller's home."""
        return {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.directory / "kubectl-cache")}

    @property
    def node_socket(self) -> Path:
        """The socket through which the API server reaches the node."""
        return self.sandbox_directory / "node/egress.sock"

    def run(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Run kubectl as the administrator."""
        return commands.run([self.kubectl, *arguments], self.env, stdin=stdin)

    def await_crds(self) -> None:
        """Wait until kubectl knows the kind of every CRD, after some have just been applied.

        Asking renews kubectl's cache, in which it would not find a new short name for hours.
        """

        def known() -> bool:
            crds = {name.partition("/")[2] for name in self.run("get", "crd", "--output=name").stdout.split()}
            return bool(crds) and crds <= set(self.run("api-resources", "--output=name").stdout.split())

        self.daemons["kube-apiserver"].wait_until(known)

    def get(self, path: str) -> bytes | None:
        """GET a path from the API server, and return the body, or None unless it is a success."""
        return self._request("GET", self.port, path)

    def delete(self, path: str) -> None:
        """Delete an object, if it exists and the API server is up."""
        self._request("DELETE", self.port, path)

    def _start(self) -> None:
        self.programs = conda.install("kubernetes", self._packages)
        self.directory.chmod(0o700)
        self.kubectl = make_directory(self.directory / "bin") / "kubectl"
        link_or_copy(self.programs / "kubectl", self.kubectl)
        self.port = self._reserve_port()
        self._make_credentials()
        self._start_api_server(etcd_url=self._start_etcd())
        self._start_controller_manager()

    def _make_credentials(self) -> None:
        """Issue the cluster's certificates, and write the administrator's kubeconfig."""
        authority = Authority(self.directory)
        addresses = [x509.IPAddress(ipaddress.ip_address(ip)) for ip in (LOOPBACK, API_SERVICE_ADDRESS)]
        names = [x509.DNSName(name) for name in ("localhost", "kubernetes.default.svc")]
        self.authority, self.ca_certificate = authority, authority.certificate
        self.serving = authority.issue("serving", "CN=localhost", [*addresses, *names])
        self._admin = authority.issue("admin", "CN=admin,O=system:masters")
        self._token_signer = authority.issue("service-accounts", "CN=service-accounts")
        self.tls = ssl.create_default_context(cafile=self.ca_certificate)
        self.tls.load_cert_chain(self._admin.certificate, self._admin.key)

        def inline(path: Path) -> str:
            return base64.b64encode(path.read_bytes()).decode()

        cluster = {
            "server": f"https://{LOOPBACK}:{self.port}",
            "certificate-authority-data": inline(self.ca_certificate),
        }
        user = {
            "client-certificate-data": inline(self._admin.certificate),
            "client-key-data": inline(self._admin.key),
        }
        context = {"cluster": "sandbox", "user": "admin", "namespace": "default"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "admin", "user": user}],
            "contexts": [{"name": "sandbox", "context": context}],
            "current-context": "sandbox",
        }
        self.kubeconfig = write_file(self.directory / "kubeconfig", yaml.safe_dump(config), 0o600)

    def _start_etcd(self) -> str:
        """Start etcd, and return its URL."""
        port = self._reserve_port()
        url, peer_url = f"https://{LOOPBACK}:{port}", f"https://{LOOPBACK}:{self._reserve_port()}"
        argv = [
            str(self.programs / "etcd"),
            f"--data-dir={self.directory / 'etcd'}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={url}",
            f"--advertise-client-urls={url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
        ]
        # Every user of the machine can reach loopback, so both ports ask for a certificate.
        for side in ("", "peer-"):
            argv += [
                f"--{side}cert-file={self.serving.certificate}",
                f"--{side}key-file={self.serving.key}",
                f"--{side}trusted-ca-file={self.ca_certificate}",
                f"--{side}client-cert-auth",
            ]
        self._start_daemon("etcd", argv, ready=lambda: self._request("GET", port, "/health") is not None)
        return url

    def _start_api_server(self, etcd_url: str) -> None:
        argv = [
            str(self.programs / "kube-apiserver"),
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            # The reconciler would try to publish the loopback address, which Endpoints may not hold.
            "--endpoint-reconciler-type=none",
            # Otherwise an open watch delays a stop by a minute.
            "--shutdown-watch-termination-grace-period=1s",
            f"--etcd-servers={etcd_url}",
            f"--etcd-cafile={self.ca_certificate}",
            f"--etcd-certfile={self._admin.certificate}",
            f"--etcd-keyfile={self._admin.key}",
            f"--tls-cert-file={self.serving.certificate}",
            f"--tls-private-key-file={self.serving.key}",
            f"--client-ca-file={self.ca_certificate}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._token_signer.certificate}",
            f"--service-account-signing-key-file={self._token_signer.key}",
            f"--kubelet-certificate-authority={self.ca_certificate}",
            f"--kubelet-client-certificate={self._admin.certificate}",
            f"--kubelet-client-key={self._admin.key}",
            "--kubelet-preferred-address-types=Hostname,InternalIP",
            f"--egress-selector-config-file={self._route_to_node()}",
            *(_MUTATING_POLICIES if self.version in ("1.34", "1.35") else ()),
        ]
        self._start_daemon("kube-apiserver", argv, ready=lambda: self.get("/readyz") is not None)

    def _route_to_node(self) -> Path:
        """Write the file that sends the API server's traffic to the node through a socket.

        The kubelet and the pods are in another network namespace.
        """
        socket = {"uds": {"udsName": str(self.node_socket)}}
        route = {"name": "cluster", "connection": {"proxyProtocol": "HTTPConnect", "transport": socket}}
        config = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [route],
        }
        return write_file(self.directory / "egress.yaml", yaml.safe_dump(config))

    def _start_controller_manager(self) -> None:
        argv = [
            str(self.programs / "kube-controller-manager"),
            f"--kubeconfig={self.kubeconfig}",
            "--secure-port=0",
            "--leader-elect=false",
            f"--root-ca-file={self.ca_certificate}",
            f"--service-account-private-key-file={self._token_signer.key}",
            f"--cluster-signing-kubelet-serving-cert-file={self.ca_certificate}",
            f"--cluster-signing-kubelet-serving-key-file={self.authority.own_key()}",
            # The default is a directory under /usr, which it would create.
            f"--flex-volume-plugin-dir={self.directory / 'volume-plugins'}",
        ]
        # No pod is admitted before its service account exists.
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        self._start_daemon("kube-controller-manager", argv, ready=lambda: self.get(account) is not None)

    def _request(self, method: str, port: int, path: str) -> bytes | None:
        connection = http.client.HTTPSConnection(LOOPBACK, port, context=self.tls, timeout=5)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return response.read() if response.status == http.client.OK else None
        except (OSError, http.client.HTTPException):
            return None
        finally:
            connection.close()
