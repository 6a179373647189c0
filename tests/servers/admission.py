"""Admission webhooks for one namespace's pods, which do what a service mesh and OpenShift do."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from jobferry.sandbox.node import IMAGE
from tests.harness.waiting import eventually

FIRST_USER = 1_000_680_000
_USERS = range(FIRST_USER, FIRST_USER + 10_000)


class Refused(Exception):
    pass


def inject_sidecar(spec):
    """Adds a container that never ends by itself."""
    spec["containers"].append({"name": "proxy", "image": IMAGE, "command": ["sleep", "inf"]})


def assign_users(spec):
    """Applies OpenShift's rule MustRunAsRange: the first id of the range by default, and none outside it."""
    shared = spec.setdefault("securityContext", {})
    shared.setdefault("fsGroup", FIRST_USER)
    for container in (*spec.get("initContainers", []), *spec["containers"]):
        context = container.setdefault("securityContext", {})
        if context.setdefault("runAsUser", shared.get("runAsUser", FIRST_USER)) not in _USERS:
            raise Refused(f"runAsUser of {container['name']} must be in {_USERS}")


@contextlib.contextmanager
def admitting(namespace, change):
    """Passes the spec of each new pod to `change`, which edits it or raises Refused."""
    cluster, plane = namespace.cluster, namespace.cluster.control_plane
    with contextlib.ExitStack() as cleanup:
        server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.serving.certificate, plane.serving.key)
        server.socket, server.change = tls.wrap_socket(server.socket, server_side=True), change
        server.called = False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cleanup.callback(server.shutdown)
        webhook = {
            "name": "pods.admission.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}/",
                "caBundle": base64.b64encode(plane.ca_certificate.read_bytes()).decode(),
            },
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
            ],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        namespace.apply({**kind, "metadata": {"name": namespace.name}, "webhooks": [webhook]})
        cleanup.callback(cluster.kubectl, "delete", kind["kind"], namespace.name)
        probe = ("-n", namespace.name, "run", "probe", f"--image={IMAGE}", "--dry-run=server")
        eventually(lambda: plane.run(*probe) and server.called)
        yield


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request, self.server.called = review.pop("request"), True
        spec = request["object"]["spec"]
        try:
            self.server.change(spec)
        except Refused as refusal:
            response = {"allowed": False, "status": {"code": 403, "message": str(refusal)}}
        else:
            patch = json.dumps([{"op": "replace", "path": "/spec", "value": spec}]).encode()
            response = {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": response | {"uid": request["uid"]}}).encode())

    def log_message(self, *_):
        pass
