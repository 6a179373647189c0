from collections import Counter

import pytest

from jobferry.api.campaign import Array, Pack
from jobferry.api.job import JobSpec
from jobferry.lifecycle import edits
from tests.unit.builders import job

EVERYTHING = {
    "backend": "hpc",
    "backendKind": "BatchBackend",
    "command": ["bwa", "mém"],
    "script": "echo hi\n",
    "args": ["1,2"],
    "image": "debian:12",
    "env": [{"name": "A", "value": "1"}, {"name": "EMPTY"}],
    "workingDir": "/data",
    "resources": {"cpu": 4, "memory": "8Gi", "gpu": 1, "gpuModel": "a100", "disk": 2**30, "nodes": 2},
    "timeLimit": "2h",
    "queue": "gpu",
    "account": "lab",
    "nativeArgs": ["--qos=high"],
    "privileged": True,
    "pod": {"nodeSelector": {"b": "1", "a": "2"}, "volumes": [{"name": "v", "emptyDir": {}}]},
}


def hashes(**spec):
    return edits.work_hash(job(**spec).spec), edits.settings_hash(job(**spec).spec)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, ("8c40756eef6225c4", "44136fa355b3678a")),
        ({"resources": {"cpu": "500m", "tasksPerNode": 2}}, ("8c40756eef6225c4", "7fd7d62f8a530895")),
        (EVERYTHING, ("8be2f4b8b36d062b", "15f186948f53b00b")),
    ],
)
def test_hashes_are_those_of_the_first_release(spec, expected):
    """Never update these values: an upgrade would run every finished job again."""
    assert hashes(**spec) == expected


def test_every_field_is_in_one_group():
    groups = [fields for name, fields in vars(edits).items() if name.endswith("_FIELDS")]
    grouped = Counter(name for fields in groups for name in fields)
    assert grouped == Counter([*JobSpec.model_fields, "array", "array"]), (
        "put it in one group in lifecycle/edits.py"
    )
    assert edits.WORK_FIELDS["array"] | edits.POLICY_FIELDS["array"].keys() == set(Array.model_fields)
    assert edits.REQUEST_FIELDS["array"]["pack"] | edits.POLICY_FIELDS["array"]["pack"] == set(
        Pack.model_fields
    )


@pytest.mark.parametrize("name", EVERYTHING)
def test_each_field_changes_only_the_hash_of_its_group(name):
    is_work = name in ("command", "script", "args", "image", "env", "workingDir")
    changed = [new != old for new, old in zip(hashes(**{name: EVERYTHING[name]}), hashes(), strict=True)]
    assert changed == [is_work, not is_work]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"args": [], "env": [], "nativeArgs": [], "privileged": False, "resources": {}}),
        ({"env": [{"name": "A"}]}, {"env": [{"name": "A", "value": ""}]}),
        ({"resources": {"cpu": 4}}, {"resources": {"cpu": 4.0}}),
        ({"pod": {"labels": {"a": "1", "b": "2"}}}, {"pod": {"labels": {"b": "2", "a": "1"}}}),
    ],
)
def test_defaults_written_out_and_the_order_of_keys_change_no_hash(one, other):
    assert hashes(**one) == hashes(**other)
