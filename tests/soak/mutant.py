"""Runs `jobferry` with each of its mechanisms broken, to show that the checker notices every one."""

from dataclasses import replace

from jobferry.api.status import Reason
from jobferry.cli.main import main
from jobferry.controller.job import finalizer, search
from jobferry.controller.job.dependents import Dependents
from jobferry.controller.job.references import References
from jobferry.controller.readers import Readers
from jobferry.jobscript import job_files, records, transfers
from jobferry.lifecycle import adoption, follow
from jobferry.lifecycle.outcome import Outcome

_CLAIM = "! jf_take_claim ||"


def replacing(owner, name):
    """Puts a function in place of an attribute. It gets the real one as its first argument."""
    real = getattr(owner, name)
    return lambda function: setattr(owner, name, lambda *words, **named: function(real, *words, **named))


def mutate():
    assert _CLAIM in job_files.JOB_BODY
    job_files.JOB_BODY = job_files.JOB_BODY.replace(_CLAIM, "! { jf_take_claim || :; } ||")
    transfers.SITE_START += "\njf_succeeded=1"

    @replacing(follow, "conclude")
    def vanished_is_success(real, *arguments, **options):
        outcome = real(*arguments, **options)
        return (
            Outcome(Reason.COMPLETED, "It is gone", 0)
            if outcome and outcome.reason is Reason.LOST
            else outcome
        )

    @replacing(adoption, "resolve")
    def only_pools_adopt(real, job, found, *arguments):
        return real(job, found if job.spec.backend.endswith("-pool") else replace(found, runs=()), *arguments)

    @replacing(records, "parse_report")
    def errors_are_dropped_and_results_masked(real, text):
        report = real(text)
        results = (
            {name: value.replace(",0", ",***") for name, value in report.results.items()} if report else {}
        )
        return report and replace(report, error=None, results=results)

    replacing(search, "runs_of")(lambda *_: {})
    replacing(Dependents, "with_outdated_inputs")(lambda _, __, job: job)
    replacing(References, "fixed")(lambda real, self, spec, _: real(self, spec, {}))
    replacing(finalizer, "_why_kept")(lambda *_: None)
    replacing(Readers, "one_of")(lambda *_: None)


if __name__ == "__main__":
    mutate()
    main()
