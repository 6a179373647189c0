import pytest

from jobferry.api import names
from jobferry.api.backend import BatchBackend, ClusterBatchBackend
from jobferry.controller.backend.selection import choose
from tests.unit.builders import NOW, job

LABELS = {"team": "bio"}


def backend(name, namespace="", *, default=False, selector=None, **more):
    annotations = {names.DEFAULT_ANNOTATION: str(default).lower()}
    metadata = {"name": name, "namespace": namespace, "annotations": annotations, **more}
    kind = BatchBackend if namespace else ClusterBatchBackend
    return kind.model_validate({"metadata": metadata, "spec": {"type": "pod", "namespaceSelector": selector}})


def requirement(operator, *values, key="team"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


OWN, SHARED = backend("hpc", "lab"), backend("hpc", selector={})
OWN_DEFAULT, SHARED_DEFAULT = backend("a", "lab", default=True), backend("b", default=True, selector={})


@pytest.mark.parametrize(
    ("spec", "backends", "expected"),
    [
        ({"backend": "hpc"}, [SHARED, OWN, OWN_DEFAULT], OWN),
        ({"backend": "hpc"}, [SHARED, backend("hpc", "other")], SHARED),
        ({"backend": "hpc", "backendKind": "ClusterBatchBackend"}, [OWN, SHARED], SHARED),
        ({}, [SHARED_DEFAULT, OWN_DEFAULT, OWN], OWN_DEFAULT),
        ({"image": "debian"}, [SHARED_DEFAULT, OWN], SHARED_DEFAULT),
        ({"image": "debian"}, [OWN, backend("b", default=True)], None),
    ],
)
def test_the_nearest_backend_is_chosen_and_else_a_pod(spec, backends, expected):
    assert choose(job(**spec), backends, LABELS) is expected


@pytest.mark.parametrize(
    ("spec", "backends", "words"),
    [
        (
            {"backend": "hpc", "image": "debian"},
            [OWN_DEFAULT, backend("hpc", "other")],
            "no backend named hpc",
        ),
        ({"backend": "hpc", "backendKind": "BatchBackend"}, [SHARED], "no BatchBackend named hpc"),
        ({"backend": "hpc"}, [backend("hpc", "lab", deletionTimestamp=NOW)], "no backend named hpc"),
        ({"backend": "hpc"}, [backend("hpc")], "leaves out namespace lab"),
        ({}, [OWN_DEFAULT, backend("c", "lab", default=True)], "the default (a, c)"),
        ({}, [OWN], "no default backend"),
    ],
)
def test_a_job_without_a_backend_waits_and_says_why(spec, backends, words):
    answer = choose(job(**spec), backends, LABELS)
    assert (answer.reason, words in answer.message) == ("BackendNotFound", True)


@pytest.mark.parametrize(
    ("selector", "serves"),
    [
        ({"matchLabels": LABELS}, True),
        ({"matchLabels": LABELS | {"tier": "gold"}}, False),
        (requirement("In", "bio", "chem"), True),
        (requirement("In", "chem"), False),
        (requirement("NotIn", "bio"), False),
        (requirement("NotIn", "gold", key="tier"), True),
        (requirement("Exists"), True),
        ({"matchLabels": LABELS} | requirement("DoesNotExist"), False),
    ],
)
def test_a_cluster_backend_serves_only_the_namespaces_that_it_selects(selector, serves):
    shared = backend("hpc", selector=selector)
    assert (choose(job(backend="hpc"), [shared], LABELS) is shared) == serves
