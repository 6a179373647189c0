"""`jobferry convert` on a Job or a Pod."""

import json

import pytest
import yaml

from jobferry import Client
from tests.conversion.test_manifests import converted, refusal, run

CRON_JOB = """\
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: CRON_TZ=Europe/Oslo 30 2 * * *
  concurrencyPolicy: Forbid
  suspend: false
  failedJobsHistoryLimit: 0
  jobTemplate:
    metadata: {creationTimestamp: null, labels: {app: night}}
    spec:
      backoffLimit: 2
      template:
        spec: {restartPolicy: OnFailure, hostname: x, containers: [{name: main, image: tool, command: [run]}]}
"""
JOB = """\
# As `kubectl get -o yaml` prints it.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  uid: "1"
  labels: {team: vision, batch.kubernetes.io/controller-uid: "1"}
spec:
  completions: 2
  completionMode: Indexed
  backoffLimitPerIndex: 3
  activeDeadlineSeconds: 5400
  podFailurePolicy: {rules: [{action: Ignore}]}
  template:
    metadata:
      annotations: {sidecar.istio.io/inject: "false"}
    spec:
      restartPolicy: Never
      dnsPolicy: ClusterFirst
      securityContext: {}
      nodeSelector: {disk: ssd}
      initContainers: [{name: fetch, image: curl}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}, {name: host, hostPath: {path: /x}}]
      containers:
      - name: main
        image: trainer:1
        workingDir: /app
        command: [sh, -c]
        args: ["train --rate $(RATE) $$(RATE) $(date) $(TOKEN) $(JOB_COMPLETION_INDEX)"]
        env:
        - {name: RATE, value: "0.1"}
        - {name: TOKEN, valueFrom: {secretKeyRef: {name: api, key: token}}}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        resources:
          requests: {cpu: 500m, memory: 1Gi}
          limits: {memory: 2Gi, nvidia.com/gpu: "1", example.org/fpga: 1}
        volumeMounts: [{name: data, mountPath: /data, mountPropagation: None}]
      - {name: proxy, image: envoy}
status: {active: 1}
"""
POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"generateName": "a-"},
    "spec": {"containers": [{"image": "a"}]},
}


def left_out(*arguments):
    notes = run("-", *arguments, stdin=JOB).stderr.replace("spec.template.spec.", "").splitlines()
    return {note.removeprefix("jobferry: note: ").partition(" is not")[0] for note in notes}


def test_a_job_becomes_a_batchjob():
    manifest = converted("-", stdin=JOB)
    assert manifest["metadata"] == {"name": "train", "labels": {"team": "vision"}}
    assert manifest["spec"] == {
        "backend": "site",
        "image": "trainer:1",
        "command": ["sh", "-c"],
        "args": ["train --rate 0.1 $(RATE) $(date) $(TOKEN) $(JOB_COMPLETION_INDEX)"],
        "env": [
            {"name": "RATE", "value": "0.1"},
            {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "api", "key": "token"}}},
        ],
        "resources": {"cpu": "500m", "memory": "2Gi", "gpu": 1},
        "timeLimit": "1h30m",
        "array": {"parallelism": 1, "items": [{"JOB_COMPLETION_INDEX": "0"}, {"JOB_COMPLETION_INDEX": "1"}]},
        "retry": [{"limit": 3}],
    }


def test_each_field_that_is_not_carried_over_is_named():
    always = {
        *(
            "$(TOKEN)",
            "$(JOB_COMPLETION_INDEX)",
            "the variable NODE",
            "spec.podFailurePolicy",
            "initContainers",
            "containers[1] (proxy)",
        ),
        *("spec.template.metadata.annotations.sidecar.istio.io/inject", "volumes[1] (host)"),
        "containers[0].resources.limits.example.org/fpga",
    }
    for_pods = {
        "nodeSelector",
        "volumes[0] (data)",
        "containers[0].workingDir",
        "containers[0].volumeMounts[0] (data)",
    }
    assert left_out() == always | for_pods
    assert left_out("--type", "pod") == always | {"containers[0].volumeMounts[0].mountPropagation"}


def test_a_backend_of_type_pod_gets_the_pods_own_settings():
    spec = converted("-", "--type", "pod", stdin=JOB)["spec"]
    assert (spec["workingDir"], spec["pod"]) == (
        "/app",
        {
            "nodeSelector": {"disk": "ssd"},
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        },
    )


@pytest.mark.parametrize(
    "text",
    [json.dumps(POD), json.dumps(POD, indent=2), "\ufeff---\r\n" + yaml.safe_dump(POD).replace("\n", "\r\n")],
)
def test_a_pod_is_taken_as_people_save_it(text):
    manifest = converted("-", stdin=text.encode())
    assert (manifest["metadata"], manifest["spec"]) == (
        {"generateName": "a-"},
        {"backend": "site", "image": "a"},
    )


def test_a_script_that_writes_a_manifest_is_a_script():
    assert "script" in converted("-", stdin=f"#!/bin/sh\nkubectl apply -f - <<.\n{JOB}.\n")["spec"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("apiVersion: apps/v1\nkind: Deployment\n", "apps/v1 Deployment"),
        (CRON_JOB.replace("30 2", "30 25"), "bad hour"),
        (f"{JOB}---\n{JOB}", "one batch/v1 Job"),
        ("apiVersion: v1\nkind: Pod\nspec: {containers: []}", "no container"),
        ("apiVersion: v1\nkind: Pod\nspec: {containers: [{image: a, command: ls}]}", "wrong type"),
        ("apiVersion: v1\nkind: Pod\nspec: [", "not YAML"),
        (
            "kind: Pod\na0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "aliases",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_any_other_manifest_is_refused_with_the_cause(text, words):
    assert words in refusal("-", stdin=text)


def test_a_cron_job_becomes_a_cron_batch_job():
    made, notes = Client.convert(CRON_JOB.encode(), "hpc")
    job = {"backend": "hpc", "image": "tool", "command": ["run"], "retry": [{"limit": 2}]}
    assert (made["kind"], made["metadata"]) == ("CronBatchJob", {"name": "nightly"})
    assert made["spec"] == {
        "schedule": "30 2 * * *",
        "timeZone": "Europe/Oslo",
        "concurrencyPolicy": "Forbid",
        "failedJobsHistoryLimit": 0,
        "jobTemplate": {"metadata": {"labels": {"app": "night"}}, "spec": job},
    }
    assert notes == ["spec.jobTemplate.spec.template.spec.hostname is not carried over"]
