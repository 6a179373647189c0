"""What the options of `run` make, for values as people give them."""

from datetime import timedelta
from pathlib import Path

import pytest

from jobferry import JobferryError
from jobferry.client import manifests
from jobferry.client.reporting import Reporter


def spec_of(command=("true",), **options):
    return manifests.for_command(command, options, None, Reporter(quiet=True))["spec"]


def test_pythons_values_become_text_and_further_fields_are_merged_in():
    options = {"env": {"N": 1}, "time_limit": timedelta(minutes=90), "resources": {"cpu": 2}}
    more = {"resources": {"memory": "1Gi"}, "array": {"maxFailed": 0}}
    assert spec_of([Path("bin/x"), 3], items=[{"a": None}], spec=more, **options) == {
        "command": ["bin/x", "3"],
        "env": [{"name": "N", "value": "1"}],
        "timeLimit": "1h30m",
        "resources": {"cpu": 2, "memory": "1Gi"},
        "array": {"items": [{"a": ""}], "maxFailed": 0},
    }


def test_a_key_may_be_a_columns_title_and_a_refusal_names_an_option_that_exists(tmp_path):
    (sheet := tmp_path / "s.csv").write_text("Sample ID,n\na,1\nTotal,2\n")
    with pytest.raises(JobferryError, match='set --comment to ""'):
        spec_of(items=sheet)
    array = spec_of(items=sheet, key="Sample ID", comment="")["array"]
    assert [row[array["key"]] for row in array["items"]] == ["a", "Total"]
    sheet.write_bytes(b"PK\x03\x04\xff")
    with pytest.raises(JobferryError, match="save the sheet as CSV"):
        spec_of(items=sheet)
