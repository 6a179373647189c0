"""The CRDs accept all that they accepted before."""

import copy

import pytest

from jobferry import crds
from tests.upgrade import schemas

RENEW = "make generated"
DEFINITIONS = crds.definitions()
CURRENT = schemas.fields(DEFINITIONS)


def test_no_field_has_been_narrowed():
    assert schemas.narrowings(schemas.snapshot(), CURRENT) == [], f"if that is meant, run {RENEW}"


def test_the_snapshot_guards_every_field():
    assert sorted(CURRENT.keys() - schemas.snapshot().keys()) == [], f"run {RENEW}"


def changed(field, **keywords):
    job = copy.deepcopy(DEFINITIONS[0])
    spec = job["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    spec[field] = {key: value for key, value in (spec.get(field, {}) | keywords).items() if value is not None}
    return schemas.narrowings(schemas.fields(DEFINITIONS[:1]), schemas.fields([job]))


@pytest.mark.parametrize(
    ("field", "keywords", "said"),
    [
        ("command", {"items": None}, "command[] is gone"),
        ("suspend", {"type": "string"}, "suspend has a new type"),
        ("updatePolicy", {"enum": ["Wait", "Replace"]}, "updatePolicy has a new enum"),
        ("script", {"maxLength": 9}, "script has a new maxLength"),
        ("script", {"minLength": 1}, "script has a new minLength"),
        ("script", {"pattern": "^a"}, "script has a new pattern"),
        ("ttlSecondsAfterFinished", {"minimum": 1}, "ttlSecondsAfterFinished has a new minimum"),
        ("resources", {"required": ["cpu"]}, "resources has a new required"),
        ("queue", {"x-kubernetes-validations": [{"rule": "false"}]}, "queue has a new rules"),
    ],
)
def test_a_narrowing_is_reported(field, keywords, said):
    assert changed(field, **keywords) == [f"bj/v1.spec.{said}"]


@pytest.mark.parametrize(
    ("field", "keywords"),
    [
        ("new", {"type": "object", "required": ["a"]}),
        ("script", {"maxLength": 2**20, "pattern": None, "description": "Other words"}),
        ("updatePolicy", {"enum": ["Wait", "Replace", "Ignore", "New"]}),
        ("queue", {"x-kubernetes-validations": None}),
    ],
)
def test_a_widening_is_not(field, keywords):
    assert changed(field, **keywords) == []
