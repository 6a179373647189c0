"""Runs `jobferry` with two promises broken, to show that the checker notices."""

from jobferry.api.status import Reason
from jobferry.cli.main import main
from jobferry.jobscript import job_files
from jobferry.lifecycle import follow
from jobferry.lifecycle.outcome import Outcome, conclude

_CLAIM = "! jf_take_claim ||"


def vanished_is_success(*arguments, **options):
    outcome = conclude(*arguments, **options)
    return (
        Outcome(Reason.COMPLETED, "It is gone", 0) if outcome and outcome.reason is Reason.LOST else outcome
    )


if __name__ == "__main__":
    assert _CLAIM in job_files.JOB_BODY
    job_files.JOB_BODY = job_files.JOB_BODY.replace(_CLAIM, "! { jf_take_claim || :; } ||")
    follow.conclude = vanished_is_success
    main()
