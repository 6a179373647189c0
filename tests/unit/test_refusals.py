"""Mistakes that must neither pass for a success nor be tried for ever."""

import pytest

from jobferry.backends.registry import DRIVERS
from jobferry.backends.scheduler.driver import Complaint
from jobferry.errors import Refusal
from jobferry.plan.script import Script
from tests.unit.builders import backend_spec


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("lsf", "Runtime outside the allowed range\nRequest aborted by esub. Job not submitted."),
        ("pbs", "qsub: Illegal attribute or resource value: walltime out of range"),
        ("torque", "qsub: Unknown queue MSG=walltime out of range"),
        ("sge", 'Unable to run job: Job was rejected because job requests unknown queue "timeout"'),
        ("slurm", "sbatch: error: Invalid --nodefile node file"),
    ],
)
def test_a_refusal_is_not_taken_for_a_timeout(kind, said):
    driver = DRIVERS[kind](backend_spec(type=kind))
    assert driver.complaint(said) is Complaint.REJECTED
    assert driver.complaint(f"Connection timed out\n{said}") is Complaint.TRANSIENT


@pytest.mark.parametrize(
    ("saved", "text"), [("# job\rexit 3\r", "# job\nexit 3\n"), ("printf 'a\rb'\r\n", "printf 'a\rb'\n")]
)
def test_a_script_with_old_line_ends_is_not_one_comment(saved, text):
    assert Script.clean(saved).text == text


def test_a_blank_script_is_refused():
    with pytest.raises(Refusal, match="blank"):
        Script.clean(" \r\n")
