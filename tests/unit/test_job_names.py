"""A job's name in the scheduler is readable, and always leads back to its token."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jobferry.backends.contract import Handle
from jobferry.backends.registry import DRIVERS
from jobferry.backends.scheduler.driver import garbled, token_in
from jobferry.backends.scheduler.unread import unread
from tests.unit.builders import TOKEN, backend_spec

NAMES = st.from_regex(r"[a-z0-9]([-.a-z0-9]{0,120}[a-z0-9])?", fullmatch=True)


@pytest.mark.parametrize("kind", ["slurm", "pbs"])
@given(name=NAMES, namespace=NAMES, token=st.sampled_from([TOKEN, TOKEN.task(0), TOKEN.task(999)]))
@example(name="jfzzzzzzzzzzzz-x", namespace="jfyyyyyyyyyyyy", token=TOKEN)
def test_the_token_is_found_in_any_name_and_in_that_of_format_4(kind, name, namespace, token):
    driver = DRIVERS[kind](backend_spec(type=kind))
    now, before = driver.possible_names(Handle(token=token, namespace=namespace, name=name))
    assert (token_in(now), token_in(before), token_in(f"{now}[3]", 2)) == (token, token, token.shifted(2))
    assert token_in(f"{now}-2", 2) == token.shifted(2)
    for listed in (now, f"{now}[3]", f"{now}-2"):
        assert garbled(f"7 {listed} ?").token == TOKEN
        assert [entry.token for entry in unread(f"Job_Name = {listed}\nbroken")] == [TOKEN]
    assert (len(now) <= 200, now[0].isalpha() or kind == "slurm") == (True, True)


def test_a_name_begins_with_the_job_and_has_its_namespace_and_cluster():
    driver = DRIVERS["sge"](backend_spec(type="sge"))
    driver.cluster_name = "prod"
    assert driver.job_name(Handle(token=TOKEN, namespace="lab", name="align")) == f"align_lab_prod_{TOKEN}"
