"""Which texts of a Secret are hidden."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.dispatch.log_tail import masked
from jobferry.plan.masks import texts_of


@pytest.mark.parametrize(
    ("key", "value", "printed"),
    [
        ("PIN", "5432", "5432"),
        ("DB_PASSWORD", "5432", "5432"),
        ("ACCOUNT", "123456", "123456"),
        ("config", '{"db": {"logins": [{"word": "hunter2"}]}}', "hunter2"),
        ("config", '{"private_key": "first line\\nsecond line"}', "second line"),
        ("DATABASE_URL", "postgres://alice:hunter2@db:5432/lab", "hunter2"),
        ("credentials", "[default]\r\naws_secret_access_key = hunter2\r\n", "hunter2"),
        (".env", 'export API_TOKEN="hunter2"', "hunter2"),
        ("credentials", "password   =  hunter2", "hunter2"),
        ("WORD", "gehé'im", r"geh\303\251\'im"),
        ("WORD", "gehéim", r"geh\u00e9im"),
        ("WORD", "it's mine", r"it'\''s mine"),
        ("WORD", 'a "b" \\ c', r"a \"b\" \\ c"),
    ],
)
def test_a_part_that_a_job_may_print_alone_is_hidden(key, value, printed):
    assert masked(f"<{printed}>", texts_of([(key, value)])) == "<***>"


@pytest.mark.parametrize(
    ("key", "value"), [("PGPORT", "5432\n"), ("SSL", "True"), ("USE_TOKEN", "false"), ("WORD", "abc")]
)
def test_an_ordinary_value_hides_nothing(key, value):
    assert texts_of([(key, value)]) == ()


@given(st.text() | st.builds(json.dumps, st.dictionaries(st.text(), st.text(st.characters()))))
def test_the_texts_fit_a_file_of_one_per_line(value):
    texts = texts_of([("key", value)])
    assert tuple("\n".join(texts).encode().decode().splitlines()) == texts
