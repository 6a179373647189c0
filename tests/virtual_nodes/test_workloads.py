"""Kubernetes' own scheduler and controllers, on a virtual node with real Slurm, Apptainer and a registry."""

import http.client
import json
import re
import ssl
import subprocess
from datetime import datetime
from pathlib import Path

import pytest

from tests.harness.pods import GATE, ending, pod_spec
from tests.harness.waiting import eventually
from tests.virtual_nodes.policy import create, send_namespace

# The group of the emulated machines: beside them, no processor is left for a hundred containers.
pytestmark = pytest.mark.xdist_group("vm")


def following(node, *arguments):
    plane = node.namespace.cluster.control_plane
    argv = [plane.kubectl, "-n", node.namespace.name, "logs", "-f", *arguments]
    return subprocess.Popen(argv, env=plane.env, stdout=subprocess.PIPE, text=True)


def test_a_job_runs_on_slurm_and_kubectl_follows_its_log_and_waits_for_it(node, namespace):
    node.job("hello", f"echo one; echo two >/dev/stderr; {GATE}; echo three >&2; printf four")
    (pod,) = eventually(node.pods)
    name = pod["metadata"]["name"]
    node.shows(name, "Running")
    with following(node, "job/hello") as follower:
        assert [follower.stdout.readline() for _ in range(2)] == ["one\n", "two\n"]
        Path(node.folder, "gate").touch()
        assert (follower.stdout.read(), follower.wait()) == ("three\nfour", 0)

    namespace.kubectl("wait", "job/hello", "--for=condition=Complete", "--timeout=90s")
    assert ending(node.get(name)) == ("Succeeded", "Completed", 0)
    assert [status["nativeId"].isdecimal() for status in namespace.statuses()] == [True]
    assert node.logs(name, "--tail=2") == "three\nfour"
    assert node.logs(name, "--limit-bytes=5") == "one\nt"
    stamped = [line.split(" ") for line in node.logs(name, "--timestamps").splitlines()]
    times = [datetime.fromisoformat(time) for time, _ in stamped]
    assert ([text for _, text in stamped], times) == (["one", "two", "three", "four"], sorted(times))
    refused = namespace.cluster.control_plane.run("-n", namespace.name, "exec", name, "--", "true")
    assert refused.returncode

    namespace.kubectl("delete", "job", "hello")
    eventually(lambda: not node.pods() and not namespace.statuses())


def test_a_container_gets_its_variables_and_volumes_and_nothing_of_the_site(node, namespace):
    namespace.secret("db", {"password": "pa$$ word", "key": "line 1\nline 2\n"})
    namespace.config_map("settings", {"a.conf": "a\n", "MODE": "fast"})
    script = """
        echo "$URL|$MODE|$NAME|$MEMORY|$1|$2|${OF_THE_SITE-none}|$PWD"
        cat /etc/settings/a.conf /etc/one.conf /secret/key /about/labels; echo
        echo kept >/scratch/file && cat /again/file && echo result >/shared/result
        touch /etc/settings/new 2>/dev/null || echo read-only
        ls -d /var/run/secrets ~/.jobferry 2>/dev/null
        printf 'last words' >/dev/termination-log; exit 3"""
    container = {
        "args": ["sh", "$(MODE) $$(MODE) $(UNKNOWN)", "a 'b' \"c\" `d`"],
        "workingDir": "/scratch",
        "resources": {"requests": {"cpu": "500m", "ephemeral-storage": "1Gi"}, "limits": {"memory": "256Mi"}},
        "envFrom": [{"configMapRef": {"name": "plain"}}],
        "env": [
            {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
            {"name": "URL", "value": "db://$(PASSWORD)@host"},
            {"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['app']"}}},
            {
                "name": "MEMORY",
                "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}},
            },
        ],
        "volumeMounts": [
            {"name": "settings", "mountPath": "/etc/settings"},
            {"name": "settings", "mountPath": "/etc/one.conf", "subPath": "a.conf"},
            *({"name": name, "mountPath": f"/{name}"} for name in ("secret", "about", "scratch")),
            {"name": "scratch", "mountPath": "/again"},
        ],
    }
    volumes = [
        {"name": "settings", "configMap": {"name": "settings"}},
        {"name": "secret", "secret": {"secretName": "db"}},
        {
            "name": "about",
            "downwardAPI": {"items": [{"path": "labels", "fieldRef": {"fieldPath": "metadata.labels"}}]},
        },
        {"name": "scratch", "emptyDir": {}},
    ]
    namespace.config_map("plain", {"MODE": "fast"})
    metadata = {"labels": {"app": "x"}, "annotations": {"jobferry.dev/queue": "main"}}

    name = node.pod(script, container, metadata, volumes=volumes, activeDeadlineSeconds=600)

    pod = node.ended(name)
    assert node.logs(name).splitlines() == [
        "db://pa$$ word@host|fast|x|256|fast $(MODE) $(UNKNOWN)|a 'b' \"c\" `d`|none|/scratch",
        *("a", "a", "line 1", "line 2", 'app="x"', "kept", "read-only"),
    ]
    assert ending(pod) == ("Failed", "Error", 3)
    assert pod["status"]["containerStatuses"][0]["state"]["terminated"]["message"] == "last words"
    assert Path(node.folder, "result").read_text() == "result\n"
    everything = namespace.kubectl("get", "pods,batchjobs,events", "-o", "json")
    assert "pa$$ word" not in everything
    (job,) = (one for one in json.loads(everything)["items"] if one["kind"] == "BatchJob")
    assert (job["spec"]["queue"], job["spec"]["timeLimit"]) == ("main", "10m")


def test_an_image_gives_its_own_command_and_folder(node, node_site):
    image = node_site.registry.push(
        "with-folder:1", config={"WorkingDir": "/mnt", "Entrypoint": ["sh", "-c"], "Cmd": ["pwd"]}
    )
    names = [
        node.pod(None, {"image": image} | more)
        for more in ({}, {"args": ["echo $HOME"], "env": [{"name": "HOME", "value": "/tmp"}]})
    ]

    assert [ending(node.ended(name)) for name in names] == [("Succeeded", "Completed", 0)] * 2
    assert [node.logs(name) for name in names] == ["/mnt\n", "/tmp\n"]


def test_an_indexed_job_of_100_runs_each_index_once(node, namespace):
    script = "echo $JOB_COMPLETION_INDEX | tee -a /shared/ledger"
    node.job("many", script, completions=100, parallelism=100, completionMode="Indexed")

    done = ("get", "job/many", "-o", "jsonpath={.status.completedIndexes}")
    eventually(
        lambda: namespace.kubectl(*done) == "0-99",
        patience=540,
        pause=3,
        what=lambda: namespace.kubectl("get", "pods"),
    )

    namespace.kubectl("wait", "job/many", "--for=condition=Complete")
    assert sorted(map(int, Path(node.folder, "ledger").read_text().split())) == [*range(100)]
    assert len(node.pods()) == 100
    assert node.logs("-f", "job/many").strip().isdecimal()


def test_a_failure_policy_sees_the_true_exit_code_and_a_cronjob_runs(node, namespace):
    template = {"spec": {"template": {"spec": node.spec("echo tick", restartPolicy="OnFailure")}}}
    cron = {"schedule": "* * * * *", "jobTemplate": template}
    namespace.apply(
        {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "each-minute"}, "spec": cron}
    )
    rules = [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}]
    script = "echo ran | tee -a /shared/ledger; [ $(wc -l </shared/ledger) = 1 ] && exit 1; exit 42"
    node.job("picky", script, backoffLimit=5, podFailurePolicy={"rules": rules})

    namespace.kubectl("wait", "job/picky", "--for=condition=Failed", "--timeout=110s")
    assert "exit code 42" in namespace.kubectl(
        "get", "job/picky", "-o", "jsonpath={.status.conditions[0].message}"
    )
    assert (Path(node.folder, "ledger").read_text(), node.logs("-f", "job/picky")) == ("ran\nran\n", "ran\n")

    tick = eventually(
        lambda: re.search(r"\S+each-minute\S+", namespace.kubectl("get", "jobs", "-o", "name")), pause=2
    )[0]
    namespace.kubectl("wait", tick, "--for=condition=Complete", "--timeout=90s")
    assert node.logs("-f", tick) == "tick\n"


def test_a_forced_deletion_cancels_the_job_and_a_deleted_node_comes_back(
    node, namespace, slurm, operator, node_site
):
    doomed, kept = node.pod(GATE), node.pod(GATE)
    uid = node.shows(doomed, "Running")["metadata"]["uid"]
    node.shows(kept, "Running")
    status = namespace.call("get", "batchjobs", f"pod-{uid}")["status"]
    operator.kill()

    namespace.kubectl("delete", "pod", doomed, "--force", "--grace-period=0", "--wait=false")
    namespace.kubectl("delete", "node", node.name, "--wait=false")
    assert slurm.is_live(status)
    operator.start(*node_site.flags)

    eventually(lambda: not node.get(doomed))
    assert not slurm.is_live(status)
    path = f"/api/v1/nodes/{node.name}"
    eventually(
        lambda: (
            b"deletionTimestamp" not in (namespace.cluster.control_plane.get(path) or b"deletionTimestamp")
        )
    )
    Path(node.folder, "gate").touch()
    assert ending(node.ended(kept)) == ("Succeeded", "Completed", 0)


def test_what_may_not_run_says_so_in_its_own_status(node, namespace, cluster):
    privileged = node.pod("true", {"securityContext": {"privileged": True}})
    with_host_path = node.pod("true", volumes=[{"name": "host", "hostPath": {"path": "/"}}])
    stranger = cluster.namespace()
    body = {"metadata": {"name": "sneaky"}, "spec": pod_spec(node.image, "true", nodeName=node.name)}
    cluster.core.create_namespaced_pod(stranger.name, body)
    labels = {"app": "agent"}
    agent = pod_spec(
        node.image,
        "true",
        restartPolicy="Always",
        runtimeClassName=node.name,
        nodeSelector={"kubernetes.io/hostname": node.name},
        tolerations=[{"operator": "Exists"}],
    )
    daemons = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": agent},
    }
    namespace.apply(
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": daemons}
    )

    assert ending(node.ended(privileged)) == ("Failed", "PrivilegedDenied", 255)
    assert "spec.volumes[0].hostPath" in node.ended(with_host_path)["status"]["message"]
    refused = eventually(lambda: cluster.core.read_namespaced_pod("sneaky", stranger.name).status.message)
    assert (f"leaves out namespace {stranger.name}" in refused, stranger.statuses()) == (True, [])
    eventually(lambda: any("never submitted" in pod["status"].get("message", "") for pod in node.pods()))
    assert len(namespace.statuses()) == 1
    namespace.kubectl("delete", "daemonset", "agent")


def test_the_policy_sends_a_whole_namespace_there(node):
    send_namespace(node)

    assert create(node, "server", "All", restartPolicy="Always").runtime_class_name is None
    create(node, "plain")
    assert (node.ended("plain")["spec"]["nodeName"], node.logs("plain")) == (node.name, "there\n")


def test_only_callers_with_a_certificate_and_the_right_read_a_log(node, namespace, cluster, node_site):
    name = node.pod("echo private")
    node.ended(name)
    plane = cluster.control_plane

    def read(pair):
        tls = ssl.create_default_context(cafile=plane.ca_certificate)
        if pair:
            tls.load_cert_chain(pair.certificate, pair.key)
        connection = http.client.HTTPSConnection("127.0.0.1", node_site.port, context=tls, timeout=60)
        try:
            connection.request("GET", f"/containerLogs/{namespace.name}/{name}/main")
            answer = connection.getresponse()
            return answer.status, answer.read()
        finally:
            connection.close()

    assert read(plane.authority.issue("reader", "CN=reader,O=system:masters")) == (200, b"private\n")
    assert read(plane.authority.issue("nobody", "CN=nobody")) == (403, b"nobody may not get nodes/proxy")
    with pytest.raises((ssl.SSLError, ConnectionError)):
        read(None)


def test_variables_and_processes_stay_inside_the_container(node, namespace):
    namespace.secret("db", {"password": "hunter2"})
    values = {"APPTAINER_BIND": "/etc:/mnt", "TMPDIR": "/scratch", "UID": "4", "GID": "5", "EUID": "6"}
    container = {
        "env": [
            *({"name": name, "value": value} for name, value in values.items()),
            {"name": "PWD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
        ],
        "workingDir": "/scratch/new/folder",
        "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}],
    }
    volumes = [{"name": "scratch", "emptyDir": {}}]
    script = """
        pwd -P; dirname $(mktemp); ls /mnt/passwd 2>/dev/null
        grep -l slurmstepd /proc/[0-9]*/comm | wc -l; echo in >/proc/1/fd/1"""

    shell = node.pod(script, container, volumes=volumes, terminationGracePeriodSeconds=120)
    plain = node.pod(None, container | {"command": ["env"]}, volumes=volumes)
    without_command = node.pod(None, container, volumes=volumes)
    misspelt = node.pod(None, {"command": ["nosuch"]})

    assert [ending(node.ended(name)) for name in (shell, plain)] == [("Succeeded", "Completed", 0)] * 2
    assert node.logs(shell).splitlines() == ["/scratch/new/folder", "/scratch", "0", "in"]
    seen = dict(line.split("=", 1) for line in node.logs(plain).splitlines())
    assert (values | {"PWD": "hunter2"}).items() <= seen.items()
    assert "cannot set EUID" in node.ended(without_command)["status"]["message"]
    assert '"nosuch": executable file not found' in node.ended(misspelt)["status"]["message"]
    eventually(lambda: namespace.kubectl("get", "events").count("GracePeriodIgnored") == 1)
