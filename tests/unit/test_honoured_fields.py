"""A backend lists the fields that it honours, and refuses any other."""

import pytest

from jobferry.api.backend import BackendSpec
from jobferry.api.files import Output
from jobferry.api.job import JobSpec, Resources
from jobferry.api.status import Reason
from jobferry.backends.registry import CAPABILITIES
from jobferry.errors import Refusal
from jobferry.plan import fields
from jobferry.plan.builder import make_plan
from tests.conformance.test_queue import ASKING_FOR
from tests.unit.builders import job


class LaterResources(Resources):
    licences: int | None = None


class LaterOutput(Output):
    compress: bool = False


class LaterSpec(JobSpec):
    """The spec of a later release, with fields that no backend lists."""

    priority: int | None = None
    resources: LaterResources = LaterResources()
    outputs: list[LaterOutput] = []


def plan(kind, defaults=None, **spec):
    later = job().but(spec=LaterSpec.model_validate({"command": ["true"], **spec}))
    backend = BackendSpec.model_validate({"type": kind, "defaults": defaults or {}})
    return make_plan(later, backend, CAPABILITIES[kind])


def refusal(kind, **more):
    with pytest.raises(Refusal) as raised:
        plan(kind, **more)
    assert raised.value.reason is Reason.UNSUPPORTED
    return str(raised.value).partition("cannot honour ")[2]


@pytest.mark.parametrize("kind", CAPABILITIES)
def test_a_field_that_no_backend_lists_is_unsupported_once_it_is_set(kind):
    assert plan(kind)
    assert refusal(kind, priority=0) == "spec.priority"
    assert refusal(kind, resources={"licences": 2}) == "spec.resources.licences"


def test_a_refused_field_stands_for_its_own_fields():
    outputs = [{"path": "a", "result": "a", "compress": True}]
    assert refusal("slurm", outputs=outputs) == "spec.outputs.compress"
    assert refusal("slurmrest", outputs=outputs) == "spec.outputs.compress, spec.outputs.result"
    assert refusal("awsbatch", outputs=outputs) == "spec.outputs"


def test_a_value_that_asks_for_nothing_is_not_refused():
    assert plan("shell", pod={}, queue="", nativeArgs=[], resources={"nodes": 1, "gpu": 0, "gpuModel": ""})


def test_a_backends_default_counts_unless_the_job_overrides_it():
    assert refusal("shell", defaults={"queue": "main"}) == "spec.queue"
    assert refusal("shell", defaults={"resources": {"gpu": 1}}) == "spec.resources.gpu"
    assert plan("shell", defaults={"resources": {"gpu": 1}}, resources={"gpu": 0})


def test_the_conformance_suite_can_ask_for_each_field_that_some_backend_refuses():
    refused = {path.removesuffix(".result") for one in CAPABILITIES.values() for path in one.unsupported}
    assert refused - ASKING_FOR.keys() == set(), "give it a value in ASKING_FOR"


def test_the_listed_paths_are_those_of_the_spec():
    listed = set().union(*(one.honours for one in CAPABILITIES.values()))
    assert listed | fields.ON_EVERY_BACKEND == fields.every_path(), "list it in `honours` or ON_EVERY_BACKEND"
    assert not CAPABILITIES["simulated"].unsupported, "a dry run takes every field: list it in simulated.py"
    assert not listed & fields.ON_EVERY_BACKEND
