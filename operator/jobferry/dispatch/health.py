"""Whether a backend is ready, and which requests it may still be sent while it is not."""

from dataclasses import dataclass, field, replace

from jobferry.backends.contract import Report
from jobferry.errors import BackendError, NotReadyReason

_CREDENTIAL_FAILURES = (
    NotReadyReason.MISSING_REFERENCE,
    NotReadyReason.INVALID_CREDENTIALS,
    NotReadyReason.CERTIFICATE_EXPIRED,
    NotReadyReason.TOKEN_EXPIRED,
    NotReadyReason.AUTHENTICATION_FAILED,
    NotReadyReason.ONE_TIME_PASSWORD,
    NotReadyReason.LOGIN_REQUIRED,
)
# The site can be reached, so a cancel may work although the listing does not.
_LISTING_FAILURES = (NotReadyReason.UNREADABLE_REPLY, NotReadyReason.SCHEDULER_DOWN)


def _connecting() -> BackendError:
    return BackendError(NotReadyReason.CONNECTING, "The operator is connecting")


@dataclass
class BackendHealth:
    """Tracks whether a backend is ready.

    Any failed request makes it not ready, and only a good poll makes it ready again.
    """

    failure: BackendError | None = field(default_factory=_connecting)
    report: Report = field(default_factory=Report)
    barred: BackendError | None = None
    """Why it may take no new job, although nothing is wrong on the site."""
    may_cancel: bool = False
    """Only the listing has failed, and no other request has since the latest poll."""

    @property
    def not_ready(self) -> BackendError | None:
        """Return why the backend takes no new job, or None if it is ready."""
        return self.failure or self.barred or self.report.problem

    @property
    def needs_inspection(self) -> bool:
        return bool(self.failure or self.report.problem)

    @property
    def awaits_credentials(self) -> bool:
        return self.failure.reason in _CREDENTIAL_FAILURES if self.failure else self.barred is not None

    @property
    def only_listing_fails(self) -> bool:
        return self.failure is not None and self.failure.reason in _LISTING_FAILURES

    def shown(self) -> object:
        """Return a value that changes whenever the backend's status should."""
        return str(self.not_ready), replace(self.report, problem=None)

    def inspected(self, report: Report) -> None:
        """Keep the scheduler's version from an inspection, without waiting for the listing.

        If that listing then fails, its message names the version.
        """
        self.report = replace(self.report, version=report.version)

    def polled(self, report: Report, unreadable_row: str | None) -> None:
        """Clear the failure after a good poll. A row that cannot be read still keeps new jobs away."""
        if unreadable_row:
            message = f"The scheduler's row for a job cannot be read: {unreadable_row}"
            problem = self._with_version(BackendError(NotReadyReason.UNREADABLE_REPLY, message))
            report = replace(report, problem=problem)
        self.failure, self.report = None, report

    def failed(self, error: BackendError) -> None:
        """Note a failed request, which stops cancels too unless only the listing is affected."""
        self.failure = self._with_version(error)
        self.may_cancel &= self.only_listing_fails

    def _with_version(self, error: BackendError) -> BackendError:
        """Add the scheduler's version to an error about its output, which is often that of a new release."""
        if error.reason is not NotReadyReason.UNREADABLE_REPLY or not self.report.version:
            return error
        return BackendError(error.reason, f"With version {self.report.version}: {error}")
