"""A token knows its parts, and is a plain string in a resource."""

import yaml

from jobferry.api.attempt import Attempt
from jobferry.api.token import Token
from tests.unit.builders import PLACE, TOKEN


def test_a_plain_jobs_token_is_its_own_batch():
    assert (TOKEN.is_task, TOKEN.position, TOKEN.position_text) == (False, None, "")
    assert TOKEN.batch == TOKEN.shifted(3) == TOKEN.joined_by("/") == TOKEN


def test_a_tasks_token_has_a_batch_and_a_position():
    task = TOKEN.task(0)
    assert (task, task.is_task, task.batch, task.position) == (f"{TOKEN}.0", True, TOKEN, 0)
    assert task.shifted(7) == task.task(7) == f"{TOKEN}.7"
    assert task.joined_by("-") == f"{TOKEN}-0"


def test_a_position_that_is_no_number_is_none():
    assert Token(f"{TOKEN}.x").position is None


def test_a_resource_reads_a_token_and_writes_a_plain_string():
    attempt = Attempt.model_validate({"number": 1, "token": f"{TOKEN}.2", "placement": PLACE})
    assert attempt.token.position == 2
    assert yaml.safe_load(yaml.safe_dump(attempt.to_json()))["token"] == f"{TOKEN}.2"
