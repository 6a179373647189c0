"""The command line as a user runs it: a process with a kubeconfig."""

import contextlib
import os
import pty
import subprocess

import yaml

from tests.harness.cluster import GROUP
from tests.harness.operator import PROGRAM

# The least that the commands need.
USER_RULES = [
    {
        "apiGroups": [GROUP[0]],
        "resources": ["batchjobs"],
        "verbs": ["get", "list", "watch", "create", "patch", "delete"],
    },
    {"apiGroups": [GROUP[0]], "resources": ["jobaccesses"], "verbs": ["get", "create", "delete"]},
    {
        "apiGroups": [GROUP[0]],
        "resources": ["batchbackends", "cronbatchjobs"],
        "verbs": ["get", "list", "watch"],
    },
    {"apiGroups": [""], "resources": ["pods", "pods/log"], "verbs": ["get", "list"]},
]


class Cli:
    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig
        self.env = {**os.environ, "KUBECONFIG": str(kubeconfig)}

    @classmethod
    def of_account(cls, namespace, folder, name="alice", rules=USER_RULES):
        """A service account with rights in one namespace, which is that of its context `home`."""
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
        subject = {"kind": "ServiceAccount", "name": name, "namespace": namespace.name}
        namespace.apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}},
            {**rbac, "kind": "Role", "rules": rules},
            {**rbac, "kind": "RoleBinding", "roleRef": {"kind": "Role", "name": name}, "subjects": [subject]},
        )
        config = yaml.safe_load(namespace.cluster.control_plane.kubeconfig.read_text())
        cluster = config["clusters"][0]["name"]
        config["users"] = [
            {"name": name, "user": {"token": namespace.kubectl("create", "token", name).strip()}}
        ]
        config["contexts"] = [
            {"name": context, "context": {"cluster": cluster, "user": name, "namespace": place}}
            for context, place in (("home", namespace.name), ("away", "default"))
        ]
        path = folder / f"{name}.kubeconfig"
        path.write_text(yaml.safe_dump(config | {"current-context": "home"}))
        return cls(path)

    def __call__(self, *arguments, code=0, **more):
        argv = [*PROGRAM, *map(str, arguments)]
        done = subprocess.run(argv, env=self.env, capture_output=True, text=True, **more)
        assert done.returncode == code, done.stdout + done.stderr
        assert "\x1b" not in done.stdout + done.stderr
        return done

    def refusal(self, *arguments, code=1, **more):
        """The one line that it fails with."""
        done = self(*arguments, code=code, **more)
        (line,) = done.stderr.splitlines()
        assert (line[:10], done.stdout) == ("jobferry: ", "")
        assert "Unexpected" not in line
        return line

    @contextlib.contextmanager
    def started(self, *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
        argv, env = [*PROGRAM, *map(str, arguments)], self.env | {"TERM": "xterm"}
        with subprocess.Popen(argv, env=env, stdout=stdout, stderr=stderr, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def on_terminal(self, *arguments):
        ours, theirs = pty.openpty()
        shown = b""
        with self.started(*arguments, stdout=theirs, stderr=theirs), contextlib.suppress(OSError):
            os.close(theirs)
            while chunk := os.read(ours, 2**16):
                shown += chunk
        os.close(ours)
        return shown.decode(errors="replace")
