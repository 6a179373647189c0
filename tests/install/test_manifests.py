"""The chart and the kustomizations, before anything runs."""

import tomllib

import pytest
import yaml

from jobferry import virtual_nodes
from jobferry.controller import rights
from tests.install.chart import CHART, ROOT, generated, helm, rendered


def by_name(text):
    return {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(text) if one}


def granted(role):
    return {
        (group, resource, verb)
        for rule in role["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def needed(*tables):
    return {(what.group, what.plural, verb) for table in tables for what in table for verb in table[what]}


def test_the_generated_files_are_current():
    assert [path for path, text in generated().items() if path.read_text() != text] == [], (
        "run make generated"
    )


def test_the_chart_and_the_kustomizations_agree(cluster):
    folders = ("manifests", "manifests/monitoring")
    plain = by_name("---\n".join(cluster.kubectl("kustomize", str(ROOT / folder)) for folder in folders))
    chart = by_name(rendered("monitoring.enabled=true", "monitoring.dashboard=true"))
    assert {key: plain[key] for key in chart} == chart
    assert {kind for kind, _ in plain.keys() - chart.keys()} == {
        "Namespace",
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
    }
    assert not {"ServiceMonitor", "PrometheusRule", "ConfigMap"} & {kind for kind, _ in by_name(rendered())}


def test_the_operator_gets_the_rights_that_it_checks_and_no_others():
    everywhere, alone = by_name(rendered()), by_name(rendered("singleNamespace=true"))
    wide = needed(rights.NAMESPACED, rights.CLUSTER, rights.CAPACITY)
    assert granted(everywhere["ClusterRole", "jobferry-operator"]) == wide
    assert granted(alone["Role", "jobferry-operator"]) == needed(rights.NAMESPACED)
    assert granted(alone["Role", "jobferry-lease"]) == needed(rights.LEASE)
    assert "ClusterRoleBinding" not in {kind for kind, _ in alone}
    assert ("", "secrets", "list") not in wide


def test_only_an_install_with_virtual_nodes_gets_their_rights():
    plain, offering = by_name(rendered()), by_name(rendered("virtualNodes.enabled=true"))
    assert granted(offering["ClusterRole", "jobferry-virtual-nodes"]) == needed(virtual_nodes.RIGHTS)
    assert {name for _, name in offering.keys() - plain.keys()} == {"jobferry-virtual-nodes"}
    assert offering["ClusterRole", "jobferry-operator"] == plain["ClusterRole", "jobferry-operator"]


def test_an_operator_for_some_namespaces_has_rights_in_no_other():
    objects = [one for one in yaml.safe_load_all(rendered("namespaces={a,b}")) if one]
    roles = {one["metadata"]["name"]: granted(one) for one in objects if one["kind"].endswith("Role")}
    bound = {
        one["metadata"].get("namespace"): roles[one["roleRef"]["name"]]
        for one in objects
        if one["kind"].endswith("Binding") and any(who["kind"] == "ServiceAccount" for who in one["subjects"])
    }
    assert bound == {
        **dict.fromkeys("ab", needed(rights.NAMESPACED)),
        "jobferry-system": needed(rights.LEASE) | {("", "secrets", "get")},
        None: needed(rights.CLUSTER, rights.CAPACITY),
    }


def test_no_manifest_fixes_a_user_or_a_group(cluster):
    """OpenShift takes only the ids of a namespace's own range."""
    folders = ("manifests", "manifests/single-namespace")
    for text in (rendered(), *(cluster.kubectl("kustomize", str(ROOT / folder)) for folder in folders)):
        pod = by_name(text)["Deployment", "jobferry"]["spec"]["template"]["spec"]
        named = {*pod["securityContext"], *pod["containers"][0]["securityContext"]}
        assert not named & {"runAsUser", "runAsGroup", "fsGroup", "supplementalGroups"}
        assert pod["securityContext"]["runAsNonRoot"]


def test_the_chart_lints_and_has_the_projects_version():
    done = helm("lint", "--strict", "--kube-version=1.34.0", CHART)
    assert done.returncode == 0, done.stdout
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert (
        yaml.safe_load((ROOT / "manifests/kustomization.yaml").read_text())["images"][0]["newTag"] == version
    )


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("replicas=two", "replicas"),
        ("replica=2", "replica"),
        ("image.repository=localhost/jobferry:0.2.0", "repository"),
        ("port=443", "port"),
        ("logFormat=xml", "logFormat"),
        ("resources.limits.memory=1GB", "memory"),
        ("namespaces={My Lab}", "namespaces"),
        ("singleNamespace=true,namespaces={lab}", "namespaces"),
    ],
)
def test_a_bad_value_is_refused_by_the_schema(values, named):
    done = helm("template", CHART, "--kube-version=1.34.0", f"--set={values}")
    assert (done.returncode, "schema" in done.stderr, named in done.stderr) == (1, True, True), done.stderr


def test_kustomize_installs_every_crd():
    listed = yaml.safe_load((ROOT / "crds/Kustomization").read_text())["resources"]
    assert sorted(listed) == sorted(path.name for path in (ROOT / "crds").glob("*.yaml"))
